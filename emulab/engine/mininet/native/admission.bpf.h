/* A switch's buffer: who gets room in it, and how the neighbour is held back, by PFC or credits. */
#pragma once
#include "queues.bpf.h"

#define CREDIT_BATCHES 16 /* in which a full lane's credits go back */

INLINE int64_t share_of_free(const struct buffer *buffer, int64_t alpha) {
  return (uint64_t)(max64(buffer->pool - buffer->used, 0) * alpha) / UNITY;
}

INLINE int64_t shared_part(int64_t held) { return max64(held - INGRESS_RESERVE, 0); }

INLINE void hold(struct buffer *buffer, struct queue *account, int64_t bytes) {
  ADD(buffer->used, shared_part(account->held + bytes) - shared_part(account->held));
  ADD(account->held, bytes);
}

/* Whether hardware would have stopped this frame, so that only the lab's lateness let it in. */
INLINE int gate_was_late(struct port *in, uint32_t index, int64_t at) {
  struct port *upstream = element(&ports, in->peer);
  if (!upstream)
    return 0;
  struct queue *paused = queue_of(upstream, index);
  int came_from_it = paused->free_at > at;
  return paused->lossless && came_from_it && at > queue_of(in, index)->paused_at + 2 * in->delay;
}

/* Charge a frame of a lossless class to its ingress port, and drop what has no room. */
INLINE void admit_lossless(struct __sk_buff *skb, struct lab *lab, struct buffer *buffer,
                           struct port *in, uint32_t index, struct cargo *cargo, int64_t at) {
  struct queue *account = queue_of(in, index);
  if (shared_part(account->held + cargo->bytes) <= share_of_free(buffer, in->pfc_alpha)) {
    hold(buffer, account, cargo->bytes);
    return;
  }
  if (!account->pausing) {
    account->pausing = 1;
    account->paused_at = lab->overflowed_at = at;
    account->pauses++;
    emit(lab, at, EVENT_PAUSE, in->peer, index, 0);
  }
  /* Part of the train that asked for the pause had room, and part of the last would have waited. */
  int64_t room = in->headroom + 2 * lab->train_extra - account->in_headroom;
  if (cargo->bytes > room && gate_was_late(in, index, at))
    lab->late_pause_bytes = max64(lab->late_pause_bytes, cargo->bytes - room);
  else
    account->headroom_drops += shed(skb, in->peer, cargo, room);
  if (cargo->packets)
    ADD(account->in_headroom, cargo->bytes);
}

INLINE void release_shared(struct lab *lab, struct buffer *buffer, struct port *in, uint32_t index,
                           int64_t bytes, int64_t at) {
  struct queue *account = queue_of(in, index);
  int64_t from_headroom = min64(bytes, account->in_headroom);
  ADD(account->in_headroom, -from_headroom);
  hold(buffer, account, from_headroom - bytes);
  if (!account->pausing || account->in_headroom)
    return;
  int64_t shared = shared_part(account->held);
  if (!shared || shared + RESUME_GAP <= share_of_free(buffer, in->pfc_alpha)) {
    account->pausing = 0;
    emit(lab, at, EVENT_RESUME, in->peer, index, 0);
  }
}

/* A lane has a buffer of its own, and never drops. Its neighbour stops when it has no credit for
 * another frame. That takes no time, since a real sender counts its credits itself. */
INLINE void admit_credited(struct lab *lab, struct port *in, uint32_t in_id, uint32_t index,
                           int64_t bytes, int64_t at) {
  struct queue *account = queue_of(in, index);
  ADD(account->held, bytes);
  ADD(account->on_credit, bytes);
  lab->credit_overshoot = max64(lab->credit_overshoot, account->on_credit - in->lane_buffer);
  if (account->on_credit + lab->largest_frame > in->lane_buffer && !account->pausing) {
    account->pausing = 1;
    lab->overflowed_at = at;
    emit(lab, lab->seen, EVENT_CREDIT, in_id, index, 0);
  }
}

INLINE void return_credits(struct lab *lab, struct port *in, uint32_t in_id, uint32_t index,
                           int64_t bytes, int64_t at) {
  struct queue *account = queue_of(in, index);
  ADD(account->held, -bytes);
  account->freed += bytes;
  if (account->freed * CREDIT_BATCHES >= in->lane_buffer) {
    emit(lab, at + 2 * in->delay, EVENT_CREDIT, in_id, index, account->freed);
    account->freed = 0;
  }
}

/* Queue a frame on port `out_id` of the switch that it entered by `in_id`, or drop it. */
GLOBAL int forward(struct __sk_buff *skb, uint32_t in_id, uint32_t out_id, uint32_t index, int64_t at) {
  struct lab *lab = element(&labs, 0);
  struct port *in = element(&ports, in_id), *out = element(&ports, out_id);
  if (!lab || !in || !out)
    return TC_ACT_SHOT;
  struct cargo own = cargo_of(skb), *cargo = &own;
  struct buffer *buffer = element(&buffers, out->node);
  if (!buffer)
    return TC_ACT_SHOT;
  if (!queue_of(out, index)->configured)
    index = 0;
  struct queue *queue = queue_of(out, index);
  int64_t ahead = depth_on_arrival(lab, out, index, at);
  int64_t limit = min64(share_of_free(buffer, buffer->lossy_alpha), buffer->lossy_limit);
  int lossless = in->lane_buffer || queue_of(in, index)->lossless;
  if (queue->discards) {
    queue->watchdog_drops += cargo->packets;
    return TC_ACT_SHOT;
  }
  if (in->lane_buffer) {
    admit_credited(lab, in, in_id, index, cargo->bytes, at);
  } else if (lossless) {
    admit_lossless(skb, lab, buffer, in, index, cargo, at);
  } else if (ahead && ahead + cargo->bytes > limit) {
    lab->overflowed_at = at;
    queue->drops += shed(skb, out_id, cargo, limit - ahead);
  }
  if (!cargo->packets)
    return TC_ACT_SHOT;
  if (!lossless)
    hold(buffer, queue_of(in, index), cargo->bytes);
  /* The port sends while a train comes in, so only its first packet is sure to add to the depth. */
  queue->peak = max64(queue->peak, ahead + cargo->first_bytes);
  queue->recent_peak = max64(queue->recent_peak, ahead + cargo->first_bytes);
  enqueue(skb, lab, out, index, in_id - in->first, cargo, at);
  if (is_roce(skb))
    return bpf_redirect(FIRST_IFINDEX + out_id, 0);
  /* Clone, or TCP keeps counting this packet as its own and never fills the switch. */
  bpf_clone_redirect(skb, FIRST_IFINDEX + out_id, 0);
  return TC_ACT_SHOT;
}

/* Give back the buffer of a frame that has left by port `out_id`. */
GLOBAL int release(struct __sk_buff *skb, uint32_t out_id, int64_t bytes, int64_t at) {
  struct lab *lab = element(&labs, 0);
  struct port *out = element(&ports, out_id);
  if (!lab || !out)
    return 0;
  uint32_t in_id = out->first + ((skb->tc_index & ~IS_DIRECT) >> QUEUE_BITS);
  struct port *in = element(&ports, in_id);
  struct buffer *buffer = element(&buffers, out->node);
  if (in && in->lane_buffer)
    return_credits(lab, in, in_id, skb->tc_index & (QUEUES - 1), bytes, at);
  else if (in && buffer)
    release_shared(lab, buffer, in, skb->tc_index & (QUEUES - 1), bytes, at);
  return 0;
}
