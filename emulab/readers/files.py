"""Opens users' input files, gzipped or not."""

import codecs
import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from emulab.errors import BadInput

LARGEST_INPUT = 2 * 2**30  # after decompression
_BLOCK = 2**24


def read_input(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            blocks = []
            while block := stream.read(_BLOCK):
                blocks.append(block)
                if len(blocks) * _BLOCK > LARGEST_INPUT:
                    raise BadInput(f"{path} holds more than {LARGEST_INPUT >> 30} GiB")
            return b"".join(blocks)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise BadInput(f"{path} is a damaged or cut-off gzip file") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from None


def lines_of(raw: bytes) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the words of each line that has any."""
    is_wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = raw.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")
    return ((n, words) for n, line in enumerate(text.splitlines(), 1) if (words := line.split()))
