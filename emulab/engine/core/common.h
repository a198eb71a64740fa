/* Arithmetic that all of the data path uses. */
#pragma once
#include "state.h"

#define INLINE static inline __attribute__((always_inline))

INLINE int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }

/* MurmurHash3's finaliser. */
INLINE uint32_t mix(uint32_t x) {
  x = (x ^ x >> 16) * 0x85ebca6b;
  x = (x ^ x >> 13) * 0xc2b2ae35;
  return x ^ x >> 16;
}

/* The next 32 bits of a seeded stream. */
INLINE uint32_t draw(uint32_t *stream) { return mix(*stream += 0x9e3779b9); }

INLINE int64_t wire_time(int64_t frame_bytes, int64_t ps_per_kib) {
  return ((frame_bytes + WIRE_OVERHEAD) * ps_per_kib) >> 10;
}

INLINE uint64_t count_bits(uint64_t x) {
  x -= x >> 1 & 0x5555555555555555;
  x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
  return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}
