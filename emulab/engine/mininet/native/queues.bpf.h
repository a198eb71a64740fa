/* A port's queues, with their times, depths and ECN marks.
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

/* Return the earliest time at which the switch's backplane lets a frame go, or 0 if it has no limit.
 * Frames come to it in clumps, so it may run one burst ahead. */
INLINE int64_t cross_backplane(const struct lab *lab, const struct port *port,
                               const struct cargo *cargo, int64_t now) {
  struct buffer *buffer = port->is_nic ? 0 : element(&buffers, port->node);
  if (!buffer || !buffer->backplane_ps_per_kib)
    return 0;
  int64_t start = max64(buffer->backplane_free_at, now);
  buffer->backplane_free_at = start + cargo_time(cargo, buffer->backplane_ps_per_kib);
  return start > now + lab->burst && !cargo->is_reply ? start - lab->burst : 0;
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
  int is_reply = cargo->is_reply;
  if (!queue->strict && !is_reply && !leader->bytes && leader->free_at <= start)
    port->leader = index;
  if (port->leader == index)
    start = max64(ready, port->free_at);
  int64_t earliest = cross_backplane(lab, port, cargo, now);
  port->free_at = max64(port->free_at, earliest);
  /* A closed gate still passes one frame, whenever something next stirs the port. That frame was
   * waiting for the pause, and not for the machine. */
  if (queue->closed)
    start = max64(start, now - lab->slack);
  start = catch_up(lab, max64(start, earliest), now, LAG_PORT);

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
  if (!port->is_metered)
    return;
  port->allowance -= bytes;
  if (port->allowance < lab->largest_frame && !port->is_dry) {
    port->is_dry = 1;
    emit(lab, lab->seen, EVENT_DRY, id, 0, 0);
  }
}

/* Whether a packet that leaves this queue is to be marked. */
GLOBAL int draws_mark(uint32_t port_id, uint32_t index) {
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

GLOBAL int mark_in_train(struct __sk_buff *skb, uint32_t port_id, uint32_t index, uint32_t n) {
  struct train_frame *frame = train_of(skb);
  uint64_t bit = 1ull << (n & 63);
  if (frame && frame->train.aboard & ~frame->train.marked & bit && draws_mark(port_id, index))
    frame->train.marked |= bit;
  return 0;
}

GLOBAL int mark_some(struct __sk_buff *skb, uint32_t port_id, uint32_t index) {
  for (uint32_t n = 0; n < LONGEST_TRAIN; n++)
    mark_in_train(skb, port_id, index, n);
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
    mark_some(skb, port_id, index);
  } else if (draws_mark(port_id, index)) {
    frame->ip.tos |= ECN_MASK;
    set_ip_checksum(&frame->ip);
  }
}
