"""Build hook: compiles the eBPF switch and the pump, and puts the shipped files in the wheel."""

import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

import ziglang
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

NATIVE = Path("emulab/engine/mininet/native")
SHIPPED = ("controllers", "topologies", "experiments")
KERNEL_HEADERS = {"x86_64": "x86-linux-any", "aarch64": "aarch64-linux-any"}


def compile_native(root: Path, machine: str) -> list[Path]:
    """Compile both programs beside their sources, and return what was written."""
    include = Path(ziglang.__file__).parent / "lib/libc/include"
    cc = [sys.executable, "-m", "ziglang", "cc", "-O2", "-Wall", "-Wextra", "-Werror"]
    switch, pump = NATIVE / "switch.bpf.o", NATIVE / "libpump.so"
    sources = sorted(p.name for p in (root / NATIVE).glob("*.c") if ".bpf" not in p.suffixes)
    for arguments in (
        # -g gives the BTF from which libbpf reads the maps. v3 has 32-bit jumps and runs on 5.12.
        [
            *("-target", "bpfel-freestanding", "-mcpu=v3", "-g", "-fno-unwind-tables"),
            *("-c", "switch.bpf.c"),
            *("-isystem", str(include / "any-linux-any")),
            *("-isystem", str(include / KERNEL_HEADERS[machine])),
            *("-o", switch.name),
        ],
        [
            "-target",
            f"{machine}-linux-gnu.2.28",
            "-shared",
            "-fPIC",
            "-s",
            *sources,
            "-o",
            pump.name,
        ],
    ):
        subprocess.run([*cc, *arguments], cwd=root / NATIVE, check=True)
    return [switch, pump]


class NativeHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        machine = platform.machine()
        if version != "editable":
            for folder in SHIPPED:
                build_data["force_include"][folder] = f"emulab/shipped/{folder}"
        # Elsewhere the verbs that start no lab still work.
        if sys.platform == "linux" and machine in KERNEL_HEADERS:
            build_data["artifacts"] += map(str, compile_native(Path(self.root), machine))
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-linux_{machine}"
