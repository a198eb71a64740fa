"""Builds an engine's C with gcc, in ways that only the tests need."""

from helpers import CHECKOUT, tool

import hatch_build


def build(engine, output, *flags, root=CHECKOUT):
    hatch_build.compile_library(root, engine, output, [tool("gcc"), *flags])
    return output


def sanitized(engine, output, sanitizers):
    return build(
        engine, output, "-O1", "-g", f"-fsanitize={sanitizers}", "-fno-sanitize-recover=all"
    )
