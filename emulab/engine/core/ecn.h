/* ECN marks, drawn as a packet leaves its queue with `depth` bytes behind it. */
#pragma once
#include "switch.h"

STAGE int draws_mark(uint32_t port_id, uint32_t index, int64_t depth) {
  struct port *port = port_at(port_id);
  if (!port)
    return 0;
  struct queue *queue = queue_of(port, index);
  if (depth <= queue->kmax &&
      (draw(&queue->ecn_random) >> 16) * (queue->kmax - queue->kmin) >= queue->pmax * (depth - queue->kmin))
    return 0;
  queue->ecn_marks++;
  return 1;
}

STAGE int mark_in_train(frame_t *frame, uint32_t port_id, uint32_t index, int64_t depth, uint32_t n) {
  struct train *train = train_of(frame);
  uint64_t bit = 1ull << (n & 63);
  if (train && train->aboard & ~train->marked & bit && draws_mark(port_id, index, depth))
    train->marked |= bit;
  return 0;
}

STAGE int mark_some(frame_t *frame, uint32_t port_id, uint32_t index, int64_t depth) {
  for (uint32_t n = 0; n < LONGEST_TRAIN; n++)
    mark_in_train(frame, port_id, index, depth, n);
  return 0;
}

INLINE void mark(frame_t *frame, struct port *port, uint32_t port_id, uint32_t index, int64_t depth) {
  struct queue *queue = queue_of(port, index);
  if (!queue->ecn || depth <= queue->kmin)
    return;
  uint8_t ecn = ecn_of(frame);
  if (!ecn || ecn == ECN_MASK)
    return;
  if (train_of(frame))
    mark_some(frame, port_id, index, depth);
  else if (draws_mark(port_id, index, depth))
    set_congestion_experienced(frame);
}
