/* Fetches what the next events will touch. On a large fabric, most of an event's time is cache misses.
 *
 * An event's data is a chain: a frame names its flow, which names its port. So each event is looked
 * at four times on its way to the front, and each look reads only what the one before has fetched.
 */
#pragma once
#include "frame.h"

#define FETCH(address) __builtin_prefetch(address, 1)
#define STRIDE 4 /* events between two looks */

INLINE void fetch_egress(const struct sim_port *own, uint32_t index) {
  FETCH(own);
  FETCH(&own->backlogged);
  FETCH(&own->fifo[index]);
  FETCH(&own->port.queue[index]);
}

INLINE void fetch_ingress(const frame_t *frame, uint32_t index) {
  const struct port *in = port_at(frame->ingress);
  FETCH(in);
  FETCH(&in->lane_buffer);
  FETCH(&in->queue[index].ingress_bytes);
}

INLINE void fetch_arrival(const frame_t *frame, int look) {
  uint64_t key = flow_key(frame->ingress, &frame->packet);
  const struct cached_flow *flow = &state.cache.flows[first_place(&state.cache, key)];
  if (look == 1) {
    FETCH(port_at(frame->from));
    fetch_ingress(frame, frame->lane);
    FETCH(flow);
  } else if (port_at(frame->ingress)->is_nic) {
    FETCH(&state.core->senders[frame->packet.qp]);
    FETCH(responder_at(frame->packet.qp));
    FETCH(&responder_at(frame->packet.qp)->last_ip_id);
  } else {
    flow = find_flow(&state.cache, key);
    fetch_egress(&state.ports[flow->port], flow->queue);
  }
}

INLINE void fetch_departure(const struct sim_port *own, int look) {
  if (!own->backlogged)
    return;
  uint32_t index = __builtin_ctz(own->backlogged);
  if (look == 0) {
    fetch_egress(own, index);
  } else if (look == 1) {
    FETCH(own->fifo[index].head);
  } else {
    fetch_ingress(own->fifo[index].head, index);
  }
}

INLINE void fetch_send(const struct sim_port *own, int look) {
  const struct nic *nic = &state.core->state->nics[own - state.ports];
  if (look == 0) {
    FETCH(nic);
    FETCH(&nic->queue[QUEUES / 2]);
    FETCH(&nic->scheduler.tag[QUEUES / 2]);
    return;
  }
  uint32_t index = __builtin_ctz(nic->classes | 1 << (QUEUES - 1));
  const struct requester *next = nic->queue[index].ready ? nic->queue[index].ready : nic->queue[index].paced;
  if (next && look == 1) {
    const struct sender *sender = &state.core->senders[next - state.core->state->requesters];
    fetch_egress(own, index);
    for (size_t offset = 0; offset < sizeof *next; offset += CACHE_LINE) {
      FETCH((const char *)next + offset);
      FETCH((const char *)sender + offset);
    }
  } else if (next) {
    FETCH(next->messages);
  }
}

INLINE void fetch(const struct wheel_entry *entry, int look) {
  enum rank rank = rank_of(entry);
  if (rank == RANK_SEND)
    fetch_send(entry->item, look);
  else if (rank == RANK_PORT_FREE)
    fetch_departure(entry->item, look);
  else if (look)
    fetch_arrival(entry->item, look);
}

INLINE void prefetch_ahead(const struct wheel *wheel) {
  if (wheel->end - wheel->next <= 4 * STRIDE)
    return;
  const struct wheel_entry *farthest = wheel->next + 4 * STRIDE;
  FETCH(rank_of(farthest) == RANK_ARRIVAL ? farthest->item : &((struct sim_port *)farthest->item)->backlogged);
  fetch(wheel->next + 3 * STRIDE, 0);
  fetch(wheel->next + 2 * STRIDE, 1);
  fetch(wheel->next + STRIDE, 2);
}
