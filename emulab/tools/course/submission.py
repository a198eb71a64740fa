"""What a student hands in: a zip file with their name, their files and a check's result."""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from emulab.errors import BadInput
from emulab.results.folder import RESULT
from emulab.results.format import Result
from emulab.tools.course.work import LARGEST_FILE

LONGEST_NAME = 100
LARGEST_RESULT = 32 * 2**20
MAX_FILES = 64
_COVER, _WORK = "submission.json", "work/"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_Model = TypeVar("_Model", bound=BaseModel)


class Cover(BaseModel):
    format: Literal[1] = 1
    student: Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]
    exercise: Annotated[str, Field(max_length=255)]


@dataclass(frozen=True)
class Submission:
    cover: Cover
    files: dict[str, bytes]
    result: Result | None  # None if the work was never checked


def pack(submission: Submission) -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_COVER, submission.cover.model_dump_json(indent=1))
        for name, content in submission.files.items():
            archive.writestr(_WORK + name, content)
        if submission.result:
            archive.writestr(RESULT, submission.result.model_dump_json(exclude_unset=True))
    return packed.getvalue()


def unpack(path: Path) -> Submission:
    """Read it into memory; no name in it is used as a path. Raises BadInput."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            if _COVER not in names or len(names) > MAX_FILES:
                raise BadInput("this zip file was not made by `emulab lab submit`")
            cover = _parsed(Cover, _member(archive, _COVER, LARGEST_FILE), _COVER)
            files = {
                name.removeprefix(_WORK): _member(archive, name, LARGEST_FILE)
                for name in names
                if name.startswith(_WORK)
            }
            if RESULT not in names:
                return Submission(cover, files, None)
            result = _parsed(Result, _member(archive, RESULT, LARGEST_RESULT), RESULT)
            return Submission(cover, files, result)
    except _DAMAGE:
        raise BadInput("this is no zip file from `emulab lab submit`, or is damaged") from None
    except OSError as error:
        raise BadInput(f"cannot read it: {error.strerror or error}") from None


def _member(archive: zipfile.ZipFile, name: str, most_bytes: int) -> bytes:
    # Only these two ways of packing are unpacked a piece at a time.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadInput("this zip file was not made by `emulab lab submit`")
    with archive.open(name) as file:
        content = file.read(most_bytes + 1)
    if len(content) > most_bytes:
        raise BadInput(f"{name} is larger than {most_bytes >> 20} MiB")
    return content


def _parsed(model: type[_Model], content: bytes, name: str) -> _Model:
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise BadInput(
            ": ".join(filter(None, [f"{name} is damaged", where, first["msg"]]))
        ) from None
