"""What the verbs share: options, output and exit statuses."""

import enum
from typing import Annotated

import typer
from rich.console import Console

DEFAULT_SCENARIO = "checkpoint-storm"


class Exit(enum.IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    INVALID = 3
    INTERRUPTED = 130


ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A scenario file, or a shipped name.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as jobs.train.steps=4."),
]
VariantOption = Annotated[
    list[str] | None, typer.Option("--variant", metavar="NAME", help="Only this variant.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def console(stderr: bool = False) -> Console:
    """Return a console that prints users' text as it is."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(*lines: str, stderr: bool = False) -> None:
    for line in lines:
        console(stderr).print(line, soft_wrap=True)
