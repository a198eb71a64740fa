/* What a frame stands for: one packet, or a train of them (see `struct train`). */
#pragma once
#include "switch.h"

struct batch {
  int64_t packets, bytes;
  int64_t first_bytes; /* a switch forwards a train once it has stored one packet */
  int64_t is_reply;
};

/* The bytes of those packets of a train that are in the set. */
INLINE int64_t bytes_of(const struct train *train, uint64_t set) {
  int64_t has_last = set >> ((train->length - 1) & 63) & 1;
  return count_bits(set) * train->full_bytes + (set & 1) * train->first_extra -
         has_last * train->last_short;
}

INLINE struct batch batch_of(frame_t *frame) {
  const struct train *train = train_of(frame);
  int64_t tag = tag_bytes(frame), bytes = frame_bytes(frame);
  if (!train)
    return (struct batch){1, bytes + tag, bytes + tag, bytes <= CNP_BYTES};
  int64_t packets = count_bits(train->aboard);
  return (struct batch){packets, bytes_of(train, train->aboard) + packets * tag, train->full_bytes + tag, 0};
}

INLINE int64_t batch_time(const struct batch *batch, int64_t ps_per_kib) {
  return wire_time(batch->bytes + (batch->packets - 1) * WIRE_OVERHEAD, ps_per_kib);
}

/* Keep the nth packet at random, so that `fit` of those from it on are kept. Return whether it is. */
STAGE int keep_at_random(frame_t *frame, uint32_t port_id, uint32_t n, uint64_t fit) {
  struct train *train = train_of(frame);
  struct port *port = port_at(port_id);
  if (!train || !port || !(train->aboard >> (n & 63) & 1))
    return 0;
  if ((draw(&port->drop_random) >> 16) * count_bits(train->aboard >> (n & 63)) < fit * UNITY)
    return 1;
  train->aboard &= ~(1ull << (n & 63));
  return 0;
}

STAGE int keep_some(frame_t *frame, uint32_t port_id, uint64_t fit) {
  for (uint32_t n = 0; n < LONGEST_TRAIN; n++)
    fit -= keep_at_random(frame, port_id, n, fit);
  return 0;
}

/* Drop what does not fit in `room` bytes, and return how many packets that is. A full queue turns
 * packets away evenly, and not just the last of a train. */
INLINE int64_t drop_excess(frame_t *frame, uint32_t port_id, struct batch *batch, int64_t room) {
  int64_t before = batch->packets;
  if (batch->bytes <= room)
    return 0;
  batch->packets = 0;
  if (before > 1 && room >= batch->first_bytes) {
    keep_some(frame, port_id, (uint64_t)room / (uint64_t)batch->first_bytes);
    *batch = batch_of(frame);
  }
  return before - batch->packets;
}
