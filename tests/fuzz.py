"""Fuzzes one parser for a while. Needs `pip install atheris`.

    .venv/bin/python tests/fuzz.py scenario 60

An input must be read or refused with a message. One that ends in a traceback is saved in a
temporary folder, once for each place that raises, and the run goes on. The exit status is then 1.
"""

import argparse
import contextlib
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["emulab"]):
    from specimens import SPECIMENS, read_as

    from emulab.errors import BadInput

ODDITIES = ["0", "-1", "1e99", "1e-99", "nan", "NaN", "null", "auto", "[]", "{}", "9" * 30, "1,5"]


def fuzz(name, seconds, folder):
    """libFuzzer ends the process."""

    def attempt(raw):
        try:
            with contextlib.suppress(BadInput):
                read_as(name, raw, folder)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            saved = folder / f"fault-{Path(frame.filename).stem}-{frame.lineno}"
            if not saved.exists():
                saved.write_bytes(raw)
                traceback.print_exc()

    specimen, _ = SPECIMENS[name]
    (folder / "corpus").mkdir()
    (folder / "corpus/specimen").write_bytes(specimen)
    words = {*ODDITIES, *re.findall(r"[\w.%-]{2,40}", specimen.decode("ascii", "ignore"))}
    (folder / "words").write_text("".join(f'"{word}"\n' for word in sorted(words)))
    options = {
        "seed": 1,
        "max_total_time": seconds,
        "timeout": 30,
        "max_len": 2 * len(specimen) + 512,
        "dict": folder / "words",
        "artifact_prefix": f"{folder}/fault-",
        "verbosity": 0,
        "print_final_stats": 1,
    }
    flags = [f"-{key}={value}" for key, value in options.items()]
    atheris.Setup([sys.argv[0], str(folder / "corpus"), *flags], attempt)
    atheris.Fuzz()


def main():
    parser = argparse.ArgumentParser(description="Fuzz one parser.")
    parser.add_argument("name", choices=SPECIMENS)
    parser.add_argument("seconds", type=int)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.folder:
        fuzz(given.name, max(given.seconds, 1), given.folder)
    folder = Path(tempfile.mkdtemp(prefix=f"fuzz-{given.name}-"))
    done = subprocess.run([sys.executable, *sys.argv, "--folder", str(folder)], check=False)
    faults = sorted(folder.glob("fault-*"))
    print(f"{given.name}: {len(faults)} faults", *faults, sep="\n")
    return 1 if faults or done.returncode else 0


if __name__ == "__main__":
    sys.exit(main())
