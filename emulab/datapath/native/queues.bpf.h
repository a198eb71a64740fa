/* Queues, the shared buffer, ECN and PFC.
 *
 * tc holds the packets and decides their order. Its timing is coarse: it sends a burst ahead of
 * the rate, and its timers fire late. So each port also keeps a wire clock, which lays the frames
 * end to end in the order in which tc releases them. Times and depths are read from that clock,
 * and the amount by which tc falls behind it is time lost.
 */
#pragma once
#include "trains.bpf.h"

/* tc_index survives a veth. It carries the queue, and the ingress port within its switch. */
#define QUEUE_BITS 3
#define IS_DIRECT 0x8000

INLINE int64_t bytes_in(const struct port *port, int64_t time) {
  uint64_t bytes = (uint64_t)(max64(time, -time) << 10) / (uint64_t)port->ps_per_kib;
  return time < 0 ? -(int64_t)bytes : (int64_t)bytes;
}

/* The bytes that a frame arriving at `at` finds ahead of it. */
INLINE int64_t depth_on_arrival(struct lab *lab, struct port *port, uint32_t index, int64_t at) {
  struct queue *queue = queue_of(port, index);
  int64_t ahead = 0;
  if (port->leader == index && !queue->closed)
    ahead = max64(max64(port->free_at, queue->free_at) - at, -lab->slack);
  queue->skew = max64(bytes_in(port, ahead), -queue->bytes);
  return queue->bytes + queue->skew;
}

INLINE void enqueue(struct __sk_buff *skb, struct lab *lab, struct port *port, uint32_t index,
                    uint32_t ingress, const struct cargo *cargo, int64_t at) {
  struct queue *queue = queue_of(port, index);
  if (!queue->bytes)
    queue->free_at = max64(queue->free_at, at);
  queue->arrived_at = at;
  ADD(queue->bytes, cargo->bytes);
  ADD(lab->queued, cargo->packets);
  /* A frame that is sure to leave at once has no class to wait in. That saves a tenth of a run. */
  int is_direct = lab->is_elastic && !port->in_classes && !queue->closed &&
                  (port->is_nic || port->direct_bytes + skb->len <= port->allowance);
  if (is_direct)
    ADD(port->direct_bytes, skb->len);
  else
    ADD(port->in_classes, 1);
  skb->priority = is_direct ? HTB_ROOT : HTB_LEAF + index;
  skb->tc_index = is_direct * IS_DIRECT | ingress << QUEUE_BITS | index;
}

INLINE void leave_tc(struct __sk_buff *skb, struct port *port) {
  if (skb->tc_index & IS_DIRECT)
    ADD(port->direct_bytes, -(int64_t)skb->len);
  else
    ADD(port->in_classes, -1);
}

/* Return when the frame that tc has just released starts on the wire. */
INLINE int64_t dequeue(struct lab *lab, struct port *port, uint32_t index,
                       const struct cargo *cargo, int64_t now) {
  struct queue *queue = queue_of(port, index), *leader = queue_of(port, port->leader);
  int64_t bytes = cargo->bytes;
  ADD(queue->bytes, -bytes);
  int64_t ready = queue->bytes ? queue->free_at : max64(queue->free_at, queue->arrived_at);
  /* Only the queue that had the burst pays for it. The others go when tc lets them. */
  int64_t start = max64(ready, min64(port->free_at, now));
  /* A strict class waits for one frame. More, within the slack, is only tc's timer being late. */
  if (queue->strict && start - ready < lab->slack)
    start = min64(start, ready + port->weighted_frame);
  int is_reply = bytes <= CNP_BYTES;
  if (!queue->strict && !is_reply && !leader->bytes && leader->free_at <= start)
    port->leader = index;
  if (port->leader == index)
    start = max64(ready, port->free_at);
  start = catch_up(lab, start, now, LAG_PORT);

  int64_t duration = cargo_time(cargo, port->ps_per_kib);
  queue->free_at = start + duration;
  if (!queue->strict)
    port->weighted_frame = wire_time(cargo->first_bytes, port->ps_per_kib);
  /* An ACK may be stamped well ahead of the data around it, and must not leave a hole. */
  if (!is_reply)
    port->free_at = max64(port->free_at, port->leader == index ? start : min64(start, now));
  port->free_at += duration;
  port->sent_wire_bytes += bytes + cargo->packets * WIRE_OVERHEAD;
  queue->sent_packets += cargo->packets;
  queue->sent_bytes += bytes;
  ADD(lab->queued, -cargo->packets);
  lab->moved++;
  return start;
}

/* Follow what the port's meter has left, and ask the pump for more before a frame may not fit. */
INLINE void spend(struct lab *lab, struct port *port, uint32_t id, int64_t bytes) {
  if (!lab->is_elastic || port->is_nic)
    return;
  port->allowance -= bytes;
  if (port->allowance < lab->largest_frame && !port->is_dry) {
    port->is_dry = 1;
    emit(lab, lab->seen, EVENT_DRY, id, 0, 0);
  }
}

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

/* Queue a frame on port `out_id` of the switch that it entered by `in_id`, or drop it. */
INLINE int forward(struct __sk_buff *skb, struct lab *lab, uint32_t in_id, uint32_t out_id,
                   uint32_t index, struct cargo *cargo, int64_t at) {
  struct port *in = element(&ports, in_id), *out = element(&ports, out_id);
  if (!in || !out)
    return TC_ACT_SHOT;
  struct buffer *buffer = element(&buffers, out->node);
  if (!buffer)
    return TC_ACT_SHOT;
  if (!queue_of(out, index)->configured)
    index = 0;
  struct queue *queue = queue_of(out, index);
  int64_t ahead = depth_on_arrival(lab, out, index, at);
  int64_t limit = min64(share_of_free(buffer, buffer->lossy_alpha), buffer->lossy_limit);
  int lossless = queue_of(in, index)->lossless;
  if (lossless) {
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

/* Give back the buffer of a frame that has left by port `out`. */
INLINE void release(struct __sk_buff *skb, struct lab *lab, struct port *out, uint32_t index,
                    int64_t bytes, int64_t at) {
  struct port *in = element(&ports, out->first + ((skb->tc_index & ~IS_DIRECT) >> QUEUE_BITS));
  struct buffer *buffer = element(&buffers, out->node);
  if (!in || !buffer)
    return;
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

/* Whether a packet that leaves this queue is to be marked. Global, like `is_lost`. */
__attribute__((noinline)) int draws_mark(uint32_t port_id, uint32_t index) {
  struct port *port = element(&ports, port_id);
  if (!port)
    return 0;
  struct queue *queue = queue_of(port, index);
  int64_t depth = queue->bytes + queue->skew;
  if (depth <= queue->kmax &&
      (draw(&port->random) >> 16) * (queue->kmax - queue->kmin) >= queue->pmax * (depth - queue->kmin))
    return 0;
  queue->marks++;
  return 1;
}

__attribute__((noinline)) int mark_in_train(struct __sk_buff *skb, uint32_t port_id, uint32_t index,
                                            uint32_t n) {
  struct train_frame *frame = train_of(skb);
  uint64_t bit = 1ull << (n & 63);
  if (frame && frame->train.aboard & ~frame->train.marked & bit && draws_mark(port_id, index))
    frame->train.marked |= bit;
  return 0;
}

INLINE void mark(struct __sk_buff *skb, struct port *port, uint32_t port_id, uint32_t index) {
  struct queue *queue = queue_of(port, index);
  struct roce *frame = ipv4_of(skb);
  if (!frame || !queue->ecn || queue->bytes + queue->skew <= queue->kmin)
    return;
  uint8_t ecn = frame->ip.tos & ECN_MASK;
  if (!ecn || ecn == ECN_MASK)
    return;
  if (train_of(skb)) {
    for (uint32_t n = 0; n < LONGEST_TRAIN; n++)
      mark_in_train(skb, port_id, index, n);
  } else if (draws_mark(port_id, index)) {
    frame->ip.tos |= ECN_MASK;
    set_ip_checksum(&frame->ip);
  }
}
