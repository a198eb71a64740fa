"""What Mininet needs of the machine, and how to mend what is missing."""

import ctypes.util
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from emulab.engine.mininet import sandbox
from emulab.engine.processes import COMMAND_WALL_SECONDS, search_path

_PACKAGES = {
    "mininet": ("mnexec",),
    "net-tools": ("ifconfig",),
    "openvswitch-switch": ("ovs-vswitchd", "ovs-vsctl", "ovsdb-server", "ovsdb-tool"),
    "iproute2": ("ip", "tc"),
    "util-linux": ("unshare", "setpriv"),
    "mount": ("mount",),
}
_TOOLS = {"iputils-ping": ("ping",), "iperf3": ("iperf3",), "tcpdump": ("tcpdump",)}
_NATIVE = Path(__file__).parent / "native"


@dataclass(frozen=True)
class Finding:
    subject: str
    fault: str | None = None
    mend: str = ""

    def __str__(self) -> str:
        return f"{self.subject}: {self.fault}; {self.mend}" if self.fault else self.subject


def _need(subject: str, present: object, fault: str, mend: str) -> Finding:
    return Finding(subject) if present else Finding(subject, fault, mend)


def examine(try_kernel: bool = True, with_tools: bool = False) -> list[Finding]:
    """The kernel is tried only if all else is in order. The tools are for the shell's users."""
    if sys.platform != "linux":
        return [Finding("Linux", "Mininet needs its kernel", "use a virtual machine")]
    findings = [_need("root", os.geteuid() == 0, "Mininet needs it", "run the command with sudo")]
    for package, programs in (_PACKAGES | (_TOOLS if with_tools else {})).items():
        missing = [name for name in programs if not shutil.which(name, path=search_path())]
        mend = f"run: sudo apt-get install {package}"
        findings.append(_need(package, not missing, f"{', '.join(missing)} not found", mend))
    built = all((_NATIVE / name).exists() for name in ("switch.bpf.o", "libpump.so"))
    findings += [
        _need(
            "libbpf",
            ctypes.util.find_library("bpf"),
            "not found",
            "run: sudo apt-get install libbpf-dev",
        ),
        _need("the compiled data path", built, "not built", "install emulab again, with pip"),
    ]
    if try_kernel and not any(finding.fault for finding in findings):
        findings += _try_kernel()
    return findings


def _try_kernel() -> list[Finding]:
    try:
        done = subprocess.run(
            sandbox.command("emulab.engine.mininet.probe"),
            env=sandbox.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=COMMAND_WALL_SECONDS,
        )
    except subprocess.TimeoutExpired:
        fault = f"trying the kernel took over {COMMAND_WALL_SECONDS} s"
        return [Finding("the CPU", fault, "close other programs, or turn on virtualisation")]
    if done.returncode == -signal.SIGILL:  # NumPy's wheels need x86-64-v2
        return [Finding("the CPU", "it lacks SSE 4.2", "give the virtual machine its host's CPU")]
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
        if "Traceback" in done.stderr or "No module named" in done.stderr:
            # The lab's Python ignores PYTHONPATH and `pip install --user`.
            return [Finding("Python", cause, "install emulab in a virtual environment, with pip")]
        return [Finding("namespaces", cause, "use a virtual machine or a privileged container")]
    return [Finding("namespaces"), *(Finding(*fields) for fields in json.loads(done.stdout))]
