/* The emulated clock, read alike by the eBPF switch and the pump. */
#pragma once
#include "layout.h"

#define INLINE static inline __attribute__((always_inline))
/* The result is discarded: arm64 kernels before 5.18 have no fetching atomics. */
#define ADD(target, amount) ((void)__atomic_fetch_add(&(target), (amount), __ATOMIC_RELAXED))

INLINE int64_t max64(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t min64(int64_t a, int64_t b) { return a < b ? a : b; }

/* 32 seeded random bits, by xorshift. */
INLINE uint32_t draw(uint32_t *state) {
  uint32_t x = *state;
  x ^= x << 13;
  x ^= x >> 17;
  x ^= x << 5;
  return *state = x;
}

INLINE int64_t wire_time(int64_t frame_bytes, int64_t ps_per_kib) {
  return ((frame_bytes + WIRE_OVERHEAD) * ps_per_kib) >> 10;
}

INLINE int64_t clock_dilated(const struct lab *lab, int64_t wall_ns) {
  return (uint64_t)(wall_ns - lab->origin_wall_ns) * 1000 / (uint64_t)lab->dilation;
}

/* The whole data path shares one CPU. If nothing read the clock for long, nothing moved, and
 * all that HTB gained meanwhile is one burst. So the clock, too, advances by one burst. */
INLINE int64_t clock_after_stall(const struct lab *lab, int64_t seen, int64_t reading) {
  return reading - seen > lab->stall ? seen + lab->burst : reading;
}

INLINE void clock_hold(struct lab *lab, int64_t dilated, int64_t reading, int64_t now) {
  lab->offset = now - dilated;
  ADD(lab->held, reading - now);
}

/* Return when something that was due at `due` counts as having happened.
 * Within the slack that is `due` itself. The rest is lost, and goes into the verdict. */
INLINE int64_t catch_up(struct lab *lab, int64_t due, int64_t now, enum laggard who) {
  int64_t earliest = now - lab->slack;
  if (due >= earliest)
    return due;
  int64_t fresh = earliest - max64(due, lab->lost_until);
  if (fresh > 0) {
    ADD(lab->lost, fresh);
    ADD(lab->lost_by[who], fresh);
    lab->lost_until = earliest;
  }
  return earliest;
}
