/* What a link does to a packet: loss, jitter and telemetry. */
#pragma once
#include "trains.h"

/* Whether the link loses the next packet. */
STAGE int is_lost(uint32_t from_id, uint32_t bytes) {
  struct port *from = port_at(from_id);
  if (!from)
    return 0;
  int64_t number = bytes > CNP_BYTES ? ++from->sent_data : bytes < CNP_BYTES ? -++from->sent_acks : 0;
  int lost = from->loss && draw(&from->loss_random) < from->loss;
#pragma GCC unroll 8
  for (int i = 0; i < CHOSEN_LOSSES; i++)
    lost |= number && from->chosen_losses[i] == number;
  from->link_drops += lost;
  return lost;
}

STAGE int lose_from_train(frame_t *frame, uint32_t from_id, uint32_t n) {
  struct train *train = train_of(frame);
  if (train && train->aboard >> (n & 63) & 1 && is_lost(from_id, train->full_bytes))
    train->aboard &= ~(1ull << (n & 63));
  return 0;
}

STAGE int lose_some(frame_t *frame, uint32_t from_id) {
  for (uint32_t n = 0; n < LONGEST_TRAIN; n++)
    lose_from_train(frame, from_id, n);
  return 0;
}

INLINE void lose_all(struct port *from, struct batch *batch) {
  from->link_drops += batch->packets;
  batch->packets = 0;
}

/* Take the packets that do not reach the port `to` out of the batch. */
INLINE void cross(frame_t *frame, struct port *from, const struct port *to, struct batch *batch) {
  struct train *train = train_of(frame);
  if (train)
    train->ps_per_kib = max64(train->ps_per_kib, from->ps_per_kib);
  if (from->is_down || (to->max_frame && batch->first_bytes > to->max_frame + tag_bytes(frame))) {
    lose_all(from, batch);
  } else if (from->may_lose && !train) {
    batch->packets = !is_lost(to->peer, frame_bytes(frame));
  } else if (from->may_lose) {
    lose_some(frame, to->peer);
    *batch = batch_of(frame);
  }
}

/* Return what jitter adds to a frame that starts at `at`. One that draws less than the frame before
 * it waits behind that one, which lasts for its `duration`. */
INLINE int64_t draw_jitter(struct port *from, int64_t at, int64_t duration) {
  if (!from->jitter)
    return 0;
  int64_t drawn = (uint64_t)from->jitter * (draw(&from->jitter_random) >> 16) / UNITY;
  int64_t start = max64(from->jittered_until, at + drawn);
  from->jittered_until = start + duration;
  return start - at;
}

INLINE void add_hop(struct telemetry *telemetry, const struct port *from, int64_t depth, int64_t at) {
  uint64_t count = telemetry->hop_count;
  FORGET(count);
  if (from->is_nic)
    return;
  if (count >= MAX_HOPS) {
    telemetry->hops[MAX_HOPS - 1].port = TOO_MANY_HOPS;
    return;
  }
  telemetry->hops[count] = (struct hop){at, from->sent_wire_bytes, max64(depth, 0), from->ps_per_kib, from->peer};
  telemetry->hop_count = count + 1;
}
