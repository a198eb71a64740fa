"""Declares the C side to cffi, from the same headers that the compiler read."""

import ctypes.util
import functools
import re
from pathlib import Path
from typing import Any

import cffi

from emulab.errors import LabError

NATIVE = Path(__file__).parent.parent / "mininet/native"
SWITCH_OBJECT = NATIVE / "switch.bpf.o"
PUMP_LIBRARY = NATIVE / "libpump.so"
PS = 1e12  # the C side counts picoseconds

_LIBBPF = """
struct bpf_object *bpf_object__open_file(const char *path, const void *options);
long libbpf_get_error(const void *pointer);
int bpf_object__load(struct bpf_object *);
void bpf_object__close(struct bpf_object *);
struct bpf_map *bpf_object__find_map_by_name(const struct bpf_object *, const char *name);
struct bpf_program *bpf_object__find_program_by_name(const struct bpf_object *, const char *name);
int bpf_program__pin(struct bpf_program *, const char *path);
int bpf_map__set_max_entries(struct bpf_map *, uint32_t entries);
uint32_t bpf_map__max_entries(const struct bpf_map *);
int bpf_map__fd(const struct bpf_map *);
int bpf_map_update_elem(int fd, const void *key, const void *value, uint64_t flags);
int bpf_map_get_next_key(int fd, const void *key, void *next_key);
int bpf_map_delete_elem(int fd, const void *key);
"""

ffi = cffi.FFI()
for _header in ("layout.h", "pump.h"):
    ffi.cdef(re.sub(r"(?m)^#(pragma|include).*", "", (NATIVE / _header).read_text()))
ffi.cdef(_LIBBPF)

# The pump's functions, and the constants of both headers.
c: Any = ffi.dlopen(str(PUMP_LIBRARY))


@functools.cache
def libbpf() -> Any:
    name = ctypes.util.find_library("bpf")
    if name is None:
        raise LabError("libbpf is not installed")
    return ffi.dlopen(name)


def ps_per_kib(rate: float) -> int:
    return round(1024 * 8 * PS / rate)
