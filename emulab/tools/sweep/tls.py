"""The way to a Dask scheduler. Its workers run what they are sent as root, so it must be TLS."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path

from emulab.errors import BadInput
from emulab.formats.files import is_file

WHY = "workers run what they are sent as root, so every connection needs TLS with certificates"


@dataclass(frozen=True)
class Access:
    address: str
    ca_file: Path
    cert: Path
    key: Path


def checked_access(
    address: str | None, ca_file: Path | None, cert: Path | None, key: Path | None
) -> Access | None:
    """Return None for a sweep on this machine. Nothing is connected to."""
    files = {"--tls-ca-file": ca_file, "--tls-cert": cert, "--tls-key": key}
    if address is None:
        if given := [option for option, path in files.items() if path]:
            raise BadInput(*(f"{option} is for --scheduler" for option in given))
        return None
    faults = []
    if not re.fullmatch(r"tls://([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
        faults.append(f"--scheduler {address}: write tls://HOST:PORT; {WHY}")
    if missing := [option for option, path in files.items() if not path]:
        faults.append(f"--scheduler needs {', '.join(missing)}; {WHY}")
    faults += [f"{o}: there is no file {p}" for o, p in files.items() if p and not is_file(p)]
    if faults or not (ca_file and cert and key):
        raise BadInput(*faults)
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise BadInput(f"--tls-ca-file: cannot use {ca_file} as a PEM file: {error}") from None
    try:
        context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise BadInput(
            f"--tls-cert, --tls-key: {cert} and {key} must be a PEM certificate and its key, "
            f"with no pass phrase: {error}"
        ) from None
    return Access(address, ca_file, cert, key)
