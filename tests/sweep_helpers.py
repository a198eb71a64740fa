import csv
import io
import re
import subprocess

from helpers import CHECKOUT
from typer.testing import CliRunner

from emulab.cli.main import app
from emulab.errors import BadInput


def rows_of(table):
    return list(csv.DictReader(io.StringIO(table.decode("utf-8-sig"))))


def block_of(page, kind):
    (block,) = re.findall(rf"(?ms)^```{kind}\n(.*?)^```$", (CHECKOUT / "docs" / page).read_text())
    return block


def make_certificates(folder):
    """With the manual's own commands. Return a function that gives a role's options."""
    folder.mkdir()
    subprocess.run(["sh", "-ec", block_of("sweeps.md", "sh")], cwd=folder, check=True)
    return lambda role: [
        *("--tls-ca-file", str(folder / "ca.pem")),
        *("--tls-cert", str(folder / f"{role}.pem")),
        *("--tls-key", str(folder / f"{role}.key")),
    ]


def refusal(*arguments):
    error = CliRunner().invoke(app, ["sweep", *map(str, arguments)]).exception
    assert isinstance(error, BadInput), error
    return str(error)
