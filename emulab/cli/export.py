"""emulab export"""

from pathlib import Path
from typing import Annotated

import typer

from emulab.cli.common import ScenarioArgument, SetOption, VariantOption, say
from emulab.errors import BadInput


def _write(files: dict[str, str], out: Path | None, name: str) -> Path:
    from emulab.results.folder import ResultFolder, write_whole

    try:
        # Beside an earlier export's files, nobody could tell which belong together.
        if out and out.is_dir() and any(out.iterdir()):
            raise BadInput(f"{out} is not empty, and nothing is overwritten; choose another --out")
        folder = (ResultFolder(out) if out else ResultFolder.fresh(f"{name}-export")).path
        for file, text in files.items():
            write_whole(folder / file, text.encode())
    except OSError as error:
        raise BadInput(f"cannot write to {out or 'results'}: {error.strerror}") from None
    return folder


def export(
    scenario: ScenarioArgument,
    settings: SetOption = None,
    variants: VariantOption = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A new or empty folder.")] = None,
    port_config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The switches' port_config.ini, for names and lanes."),
    ] = None,
    buffers: Annotated[
        bool, typer.Option(help="Write the lab's buffer pools and profiles, or leave them out.")
    ] = True,
) -> None:
    """Write one variant as SONiC, NIC and NCCL configuration. It was not run on hardware."""
    from emulab.formats.files import read_input
    from emulab.tools.export.bundle import README, make_bundle
    from emulab.tools.export.notes import CAUTION
    from emulab.tools.export.platform import parse_port_config
    from emulab.tools.export.sonic import SwitchOptions

    platform = None
    if port_config:
        text = read_input(port_config).decode("utf-8-sig", errors="replace")
        platform = parse_port_config(text, str(port_config))
    bundle = make_bundle(scenario, settings or (), variants or (), SwitchOptions(platform, buffers))
    folder = _write(bundle.files, out, bundle.name)
    say(f"Wrote {folder}; {README} lists its files.", CAUTION, *bundle.report())
