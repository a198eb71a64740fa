"""The tutorial's commands run as written, and print what it says."""

import os
import re
import shlex
import subprocess

import pytest
from helpers import CHECKOUT, EMULAB

PROMPT = "emulab> "


def squeezed(text):
    return [" ".join(line.split()) for line in text.splitlines()]


@pytest.mark.alone
def test_the_tutorial(tmp_path):
    programs, folder = tmp_path / "bin", tmp_path / "work"
    programs.mkdir()
    folder.mkdir()
    for name, command in (("emulab", shlex.join(EMULAB)), ("sudo", "")):  # the test is root
        (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (programs / name).chmod(0o755)
    environment = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "COLUMNS": "100"}

    page = (CHECKOUT / "docs/tutorial.md").read_text()
    blocks = re.findall(r"(?ms)^```(\w*)\n(.*?)^```$", page)
    assert {kind for kind, _ in blocks} == {"yaml", "sh", "text"}
    assert not re.search(r"(?m)^    \S", re.sub(r"(?ms)^```.*?^```$", "", page)), "an unrun block"
    printed = ""
    for kind, block in blocks:
        if kind == "yaml":
            (folder / re.match(r"# (\S+)\n", block)[1]).write_text(block)
        elif kind == "sh":
            commands, *typed = block.split(PROMPT)
            done = subprocess.run(
                ["bash", "-ec", commands],
                input="".join(typed),
                cwd=folder,
                env=environment,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                timeout=900,
            )
            printed = done.stdout
            assert done.returncode == 0, block + printed
        else:
            lines = iter(squeezed(printed))
            for shown in filter(None, squeezed(block)):  # in order; ... stands for what varies
                pattern = re.escape(shown).replace(re.escape("..."), ".*")
                assert any(re.fullmatch(pattern, line) for line in lines), f"{shown}\n{printed}"
