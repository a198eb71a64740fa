"""Declares the eBPF switch, the pump and libbpf to cffi."""

import ctypes.util
import functools
from pathlib import Path
from typing import Any

from emulab.engine.core import bindings
from emulab.errors import LabError

NATIVE = Path(__file__).parent / "native"
SWITCH_OBJECT = NATIVE / "switch.bpf.o"
PUMP_LIBRARY = NATIVE / "libpump.so"

bindings.declare(NATIVE / "lab.h", NATIVE / "pump.h")
c, ffi = bindings.c, bindings.ffi  # whoever takes them from here finds these headers in them
ffi.cdef("""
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
""")


@functools.cache
def libpump() -> Any:
    return bindings.load(PUMP_LIBRARY)


@functools.cache
def libbpf() -> Any:
    name = ctypes.util.find_library("bpf")
    if name is None:
        raise LabError("libbpf is not installed")
    return ffi.dlopen(name)
