/* The emulated clock, read alike by the eBPF switch and the pump. */
#pragma once
#include "common.h"
#include "lab.h"

/* The result is discarded: arm64 kernels before 5.18 have no fetching atomics. */
#define ADD(target, amount) ((void)__atomic_fetch_add(&(target), (amount), __ATOMIC_RELAXED))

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
