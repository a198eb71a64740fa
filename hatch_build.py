"""Build hook: compiles the C of both engines, and puts the shipped files in the wheel."""

import platform
import runpy
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CORE = Path("emulab/engine/core")
SIM, MININET = Path("emulab/engine/sim/native"), Path("emulab/engine/mininet/native")
CONGESTION = Path("emulab/congestion")
SHIPPED = ("controllers", "topologies", "experiments")
KERNEL_HEADERS = {"x86_64": "x86-linux-any", "aarch64": "aarch64-linux-any"}
ZIG = (sys.executable, "-m", "ziglang", "cc")
# Without contraction, compiled congestion control gives bit for bit what its Python does.
FLAGS = ("-Wall", "-Wextra", "-Werror", "-ffp-contract=off", f"-I{CORE}")


def compile_library(root: Path, engine: Path, output: Path, compiler: Sequence[str]) -> None:
    """Compile the core, the shipped congestion control and one engine's own C into a library."""
    translate = runpy.run_path(str(root / CONGESTION / "compiler.py"))["translate"]
    sources = sorted(p for folder in (CORE, engine) for p in (root / folder).glob("*.c"))
    with tempfile.TemporaryDirectory() as scratch:
        # As one unit, so that a packet's whole way can be inlined.
        unit = Path(scratch, "unit.c")
        algorithms = unit.with_name("algorithms.c")
        unit.write_text(
            "#define _GNU_SOURCE\n"
            + "".join(
                f'#include "{p.relative_to(root)}"\n' for p in sources if ".bpf" not in p.name
            )
        )
        algorithms.write_text(translate(root / CONGESTION))
        linking = ("-shared", "-fPIC", "-Wl,-Bsymbolic", "-lm", "-o", output)
        subprocess.run([*compiler, *FLAGS, "-I.", unit, algorithms, *linking], cwd=root, check=True)


def compile_native(root: Path, machine: str) -> list[Path]:
    """Compile the simulator, the pump and the eBPF switch, and return what was written."""
    import ziglang

    sim, pump, switch = SIM / "libsim.so", MININET / "libpump.so", MININET / "switch.bpf.o"
    compiler = (*ZIG, "-O2", "-target", f"{machine}-linux-gnu.2.28", "-s")
    compile_library(root, SIM, sim, compiler)
    compile_library(root, MININET, pump, compiler)
    include = Path(ziglang.__file__).parent / "lib/libc/include"
    # -g gives the BTF from which libbpf reads the maps. v3 has 32-bit jumps and runs on 5.12.
    bpf = [
        *("-O2", "-target", "bpfel-freestanding", "-mcpu=v3", "-g", "-fno-unwind-tables"),
        *("-isystem", include / "any-linux-any", "-isystem", include / KERNEL_HEADERS[machine]),
        *("-c", MININET / "switch.bpf.c", "-o", switch),
    ]
    subprocess.run([*ZIG, *FLAGS, *bpf], cwd=root, check=True)
    return [sim, pump, switch]


class NativeHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        machine = platform.machine()
        if version != "editable":
            for folder in SHIPPED:
                build_data["force_include"][folder] = f"emulab/shipped/{folder}"
        # Elsewhere the verbs that run nothing still work.
        if sys.platform == "linux" and machine in KERNEL_HEADERS:
            build_data["artifacts"] += map(str, compile_native(Path(self.root), machine))
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-linux_{machine}"
