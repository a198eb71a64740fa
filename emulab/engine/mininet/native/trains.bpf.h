/* What a frame in tc stands for: one packet, or a train of them (see `struct train`). */
#pragma once
#include "headers.bpf.h"

struct cargo {
  int64_t packets, bytes;
  int64_t first_bytes; /* a switch forwards a train once it has stored one packet */
  int64_t is_reply;
};

INLINE struct train_frame *train_of(struct __sk_buff *skb) {
  struct train_frame *frame = (void *)(long)skb->data;
  if ((void *)(frame + 1) > (void *)(long)skb->data_end || !is_roce(skb))
    return 0;
  return frame->roce.bth.psn & NET32(IS_TRAIN) ? frame : 0;
}

INLINE uint64_t count_bits(uint64_t x) {
  x -= x >> 1 & 0x5555555555555555;
  x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
  return ((x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* The bytes of those packets of a train that are in the set. */
INLINE int64_t bytes_of(const struct train *train, uint64_t set) {
  int64_t has_last = set >> ((train->length - 1) & 63) & 1;
  return count_bits(set) * train->full_bytes + (set & 1) * train->first_extra -
         has_last * train->last_short;
}

INLINE struct cargo cargo_of(struct __sk_buff *skb) {
  struct train_frame *frame = train_of(skb);
  int64_t tag = has_vlan(skb) * VLAN_BYTES;
  if (!frame)
    return (struct cargo){1, skb->len + tag, skb->len + tag, skb->len <= CNP_BYTES};
  const struct train *train = &frame->train;
  int64_t packets = count_bits(train->aboard);
  return (struct cargo){packets, bytes_of(train, train->aboard) + packets * tag, train->full_bytes + tag, 0};
}

INLINE int64_t cargo_time(const struct cargo *cargo, int64_t ps_per_kib) {
  return wire_time(cargo->bytes + (cargo->packets - 1) * WIRE_OVERHEAD, ps_per_kib);
}

/* Keep the nth packet by lot, so that `fit` of those from it on are kept. Return whether it is. */
GLOBAL int keep_by_lot(struct __sk_buff *skb, uint32_t port_id, uint32_t n, uint64_t fit) {
  struct train_frame *frame = train_of(skb);
  struct port *port = element(&ports, port_id);
  if (!frame || !port || !(frame->train.aboard >> (n & 63) & 1))
    return 0;
  if ((draw(&port->random) >> 16) * count_bits(frame->train.aboard >> (n & 63)) < fit * UNITY)
    return 1;
  frame->train.aboard &= ~(1ull << (n & 63));
  return 0;
}

GLOBAL int keep_some(struct __sk_buff *skb, uint32_t port_id, uint64_t fit) {
  for (uint32_t n = 0; n < LONGEST_TRAIN; n++)
    fit -= keep_by_lot(skb, port_id, n, fit);
  return 0;
}

/* Drop what does not fit in `room` bytes, and return how many packets that is. A full queue turns
 * packets away evenly, and not just the last of a train. */
INLINE int64_t shed(struct __sk_buff *skb, uint32_t port_id, struct cargo *cargo, int64_t room) {
  int64_t before = cargo->packets;
  if (cargo->bytes <= room)
    return 0;
  cargo->packets = 0;
  if (before > 1 && room >= cargo->first_bytes) {
    keep_some(skb, port_id, (uint64_t)room / (uint64_t)cargo->first_bytes);
    *cargo = cargo_of(skb);
  }
  return before - cargo->packets;
}
