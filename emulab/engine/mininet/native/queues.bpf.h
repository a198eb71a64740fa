/* A port's queues in tc, with their times and depths.
 *
 * tc holds the packets and decides their order. Its timing is coarse: it sends a burst ahead of
 * the rate, and its timers fire late. So each port also keeps a wire clock, which lays the frames
 * end to end in the order in which tc releases them. Times and depths are read from that clock,
 * and the amount by which tc falls behind it is time lost.
 */
#pragma once
#include "engine.bpf.h"

/* tc_index survives a veth. It carries the queue, and the ingress port within its switch. */
#define QUEUE_BITS 3
#define IS_DIRECT 0x8000

INLINE struct wire_queue *wire_of(struct lab_port *own, uint32_t index) {
  FORGET(index);
  return &own->queue[index & (QUEUES - 1)];
}

/* The bytes behind a frame that starts at `at`. tc has them all, unless it is ahead of the wire. */
INLINE int64_t depth_behind(struct lab *lab, struct lab_port *own, uint32_t index, int64_t at) {
  int is_on_time = lab->is_elastic && at <= lab->fabric.now;
  return queue_of(&own->port, index)->bytes + (is_on_time ? 0 : wire_of(own, index)->skew);
}

/* The bytes that a frame arriving at `at` finds ahead of it. */
INLINE int64_t depth_on_arrival(struct lab *lab, struct lab_port *own, uint32_t index, int64_t at) {
  struct queue *queue = queue_of(&own->port, index);
  struct wire_queue *wire = wire_of(own, index);
  int64_t ahead = 0;
  if (own->leader == index && !queue->paused)
    ahead = max64(max64(own->port.free_at, wire->free_at) - at, -lab->slack);
  /* Not all of that time is this queue's bytes: the port may be waiting for its backplane. */
  wire->skew = max64(min64(bytes_in(&own->port, ahead), wire->unsent), -queue->bytes);
  return queue->bytes + wire->skew;
}

INLINE void enqueue(struct __sk_buff *skb, struct lab *lab, struct lab_port *own, uint32_t id,
                    uint32_t index, uint32_t ingress, const struct batch *batch, int64_t at) {
  struct queue *queue = queue_of(&own->port, index);
  struct wire_queue *wire = wire_of(own, index);
  if (!queue->bytes)
    wire->free_at = max64(wire->free_at, at);
  wire->arrived_at = at;
  ADD(queue->bytes, batch->bytes);
  ADD(lab->fabric.queued, batch->packets);
  /* A frame that is sure to leave at once has no class to wait in. That saves a tenth of a run. */
  int is_direct = lab->is_elastic && !own->in_classes && !queue->paused &&
                  (own->port.is_nic || own->direct_frames < own->allowance);
  if (is_direct)
    ADD(own->direct_frames, 1);
  else
    ADD(own->in_classes, 1);
  if (!is_direct && !wire->has_waited) {
    wire->has_waited = 1;
    emit(at, EVENT_FIRST_WAIT, id, 0, 0);
  }
  skb->priority = is_direct ? HTB_ROOT : HTB_LEAF + index;
  skb->tc_index = is_direct * IS_DIRECT | ingress << QUEUE_BITS | index;
}

INLINE void leave_tc(struct __sk_buff *skb, struct lab_port *own) {
  if (skb->tc_index & IS_DIRECT)
    ADD(own->direct_frames, -1);
  else
    ADD(own->in_classes, -1);
}

/* Return when the frame that tc has just released starts on the wire. */
INLINE int64_t dequeue(struct lab *lab, struct lab_port *own, uint32_t index,
                       const struct batch *batch, int64_t now) {
  struct port *port = &own->port;
  struct queue *queue = queue_of(port, index);
  struct wire_queue *wire = wire_of(own, index);
  ADD(queue->bytes, -batch->bytes);
  int64_t ready = queue->bytes ? wire->free_at : max64(wire->free_at, wire->arrived_at);
  /* Only the queue that had the burst pays for it. The others go when tc lets them. */
  int64_t start = max64(ready, min64(port->free_at, now));
  /* A strict class waits for one frame. More, within the slack, is only tc's timer being late. */
  if (queue->strict && start - ready < lab->slack)
    start = min64(start, ready + own->weighted_frame);
  if (!queue->strict && !batch->is_reply && !queue_of(port, own->leader)->bytes &&
      wire_of(own, own->leader)->free_at <= start)
    own->leader = index;
  if (own->leader == index)
    start = max64(ready, port->free_at);
  struct buffer *buffer = port->is_nic ? 0 : buffer_at(port->node);
  int64_t duration = batch_time(batch, port->ps_per_kib);
  int64_t earliest = buffer ? cross_backplane(buffer, batch, lab->is_elastic ? duration : lab->burst, now) : 0;
  /* A frame that is still to arrive may be stamped as much as the slack before `now`. */
  int64_t sent_until = buffer && buffer->backplane_ps_per_kib ? now : now - lab->slack;
  wire->unsent = min64(wire->unsent, bytes_in(port, max64(wire->free_at - sent_until, 0))) + batch->bytes;
  port->free_at = max64(port->free_at, earliest);
  /* The shaper may have taken a frame before its queue was paused. That was not the machine's delay. */
  if (queue->paused)
    start = max64(start, now - lab->slack);
  start = catch_up(lab, max64(start, earliest), now, LAG_PORT);

  wire->free_at = start + duration;
  if (!queue->strict)
    own->weighted_frame = wire_time(batch->first_bytes, port->ps_per_kib);
  /* An ACK may be stamped well ahead of the data around it, and must not leave a hole. */
  if (!batch->is_reply)
    port->free_at = max64(port->free_at, own->leader == index ? start : min64(start, now));
  port->free_at += duration;
  count_sent(&lab->fabric, port, queue, batch);
  ADD(lab->fabric.queued, -batch->packets);
  return start;
}

/* Follow what the port's shaper has left, and ask the pump for more when it is empty. */
INLINE void spend(struct lab *lab, struct lab_port *own, uint32_t id) {
  if (!own->has_shaper)
    return;
  if (--own->allowance <= 0 && !own->is_dry) {
    own->is_dry = 1;
    emit(lab->fabric.now, EVENT_DRY, id, 0, 0);
  }
}
