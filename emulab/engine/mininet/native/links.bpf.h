/* What a link does to a packet: latency, jitter, loss, telemetry and capture.
 *
 * A veth carries a packet at once. Its latency and jitter are summed in the packet's journey, and
 * applied where it ends.
 */
#pragma once
#include "trains.bpf.h"

INLINE void begin_journey(struct __sk_buff *skb, const struct port *nic, int64_t at) {
  struct flow_key key = {0};
  read_packet_key(skb, 0, &key);
  struct journey journey = {.sent_at = at, .latency = nic->posted_latency, .jitter = nic->posted_jitter};
  bpf_map_update_elem(&journeys, &key, &journey, BPF_ANY);
}

/* Whether the link loses the next packet. */
GLOBAL int is_lost(uint32_t from_id, uint32_t bytes) {
  struct port *from = element(&ports, from_id);
  if (!from)
    return 0;
  int64_t number = bytes > CNP_BYTES ? ++from->sent_data : bytes < CNP_BYTES ? -++from->sent_acks : 0;
  int lost = from->loss && draw(&from->random) < from->loss;
#pragma unroll
  for (int i = 0; i < CHOSEN_LOSSES; i++)
    lost |= number && from->chosen_losses[i] == number;
  from->link_drops += lost;
  return lost;
}

GLOBAL int lose_from_train(struct __sk_buff *skb, uint32_t from_id, uint32_t n) {
  struct train_frame *frame = train_of(skb);
  if (frame && frame->train.aboard >> (n & 63) & 1 && is_lost(from_id, frame->train.full_bytes))
    frame->train.aboard &= ~(1ull << (n & 63));
  return 0;
}

GLOBAL int lose_some(struct __sk_buff *skb, uint32_t from_id) {
  for (uint32_t n = 0; n < LONGEST_TRAIN; n++)
    lose_from_train(skb, from_id, n);
  return 0;
}

/* Take the lost packets out of the cargo. */
INLINE void cross(struct __sk_buff *skb, struct port *from, uint32_t from_id, struct cargo *cargo) {
  struct train_frame *frame = train_of(skb);
  if (frame)
    frame->train.ps_per_kib = max64(frame->train.ps_per_kib, from->ps_per_kib);
  if (from->is_down) {
    from->link_drops += cargo->packets;
    cargo->packets = 0;
    return;
  }
  if (!from->loss && !from->chosen_losses[0])
    return;
  if (!frame) {
    cargo->packets = !is_lost(from_id, skb->len);
    return;
  }
  lose_some(skb, from_id);
  *cargo = cargo_of(skb);
}

INLINE void travel(struct journey *journey, struct port *from, uint32_t from_id, uint32_t index,
                   int64_t bytes, int64_t at) {
  journey->latency += from->latency + wire_time(bytes, from->ps_per_kib);
  if (from->jitter) {
    /* A frame that draws less than the one before it waits behind that one. */
    int64_t drawn = (uint64_t)from->jitter * (draw(&from->random) >> 16) / UNITY;
    from->jittered_until = max64(from->jittered_until, at + drawn);
    journey->jitter += from->jittered_until - at;
  }
  uint64_t count = journey->hop_count;
  FORGET(count);
  if (from->is_nic || count >= MAX_HOPS)
    return;
  struct queue *queue = queue_of(from, index);
  journey->hops[count] =
      (struct hop){from_id, at, from->sent_wire_bytes, max64(queue->bytes + queue->skew, 0)};
  journey->hop_count = count + 1;
}

/* When the frame that starts at `at` on the wire clock would, with real delays before it. */
INLINE int64_t delayed(const struct journey *journey, int64_t at) {
  return journey ? at + journey->latency + journey->jitter : at;
}
