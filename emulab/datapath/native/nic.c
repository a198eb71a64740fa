/* A NIC's scheduler: which queue pair sends next, and when. */
#include "workings.h"

#define FRAMES_IN_TC 4 /* deeper, and a pause or a new rate would act late */

void nic_wake(struct pump *pump, uint32_t nic, int64_t at) {
  struct port_workings *own = &pump->workings->ports[nic];
  if (at < own->wake_at) {
    own->wake_at = at;
    agenda_add(pump, (struct event){.at = at, .kind = EVENT_SEND, .id = nic});
  }
}

static void append(struct workings *workings, uint32_t *link, uint32_t id) {
  while (*link != NO_SENDER)
    link = &workings->requesters[*link].next_listed;
  *link = id;
  workings->requesters[id].next_listed = NO_SENDER;
}

/* Tell the NIC that a queue pair has something to send from `at` on. */
void nic_offer(struct pump *pump, uint32_t id, int64_t at) {
  struct requester *requester = &pump->workings->requesters[id];
  uint32_t nic = pump->senders[id].nic;
  requester->ready_at = max64(requester->ready_at, at);
  if (!requester->listed)
    append(pump->workings, &pump->workings->ports[nic].first_listed, id);
  requester->listed = 1;
  nic_wake(pump, nic, at);
}

void pump_repace(struct pump *pump, uint32_t id, int64_t at) {
  if (pump->workings->requesters[id].listed)
    nic_offer(pump, id, at);
}

static double tag_of(const struct port_workings *own, uint32_t queue) {
  return own->tag[queue] > own->round ? own->tag[queue] : own->round;
}

/* Strict classes go first, the highest priority among them; the others go by their weights. */
static int outranks(const struct port *port, const struct port_workings *own, uint32_t a,
                    uint32_t b) {
  if (port->queue[a].strict != port->queue[b].strict)
    return port->queue[a].strict;
  return port->queue[a].strict ? a > b : tag_of(own, a) < tag_of(own, b);
}

/* Return the list link of the queue pair that sends next, and set `due`. Unlist idle ones. */
static uint32_t *choose(struct pump *pump, uint32_t nic, int64_t *due) {
  const struct port *port = &pump->ports[nic];
  struct port_workings *own = &pump->workings->ports[nic];
  uint32_t *best = NULL;
  for (uint32_t *link = &own->first_listed; *link != NO_SENDER;) {
    const struct sender *sender = &pump->senders[*link];
    struct requester *requester = &pump->workings->requesters[*link];
    if (sender->next == sender->posted || requester->gave_up) {
      requester->listed = 0;
      *link = requester->next_listed;
      continue;
    }
    const struct queue *queue = &port->queue[sender->queue];
    int64_t at = max64(max64(port->free_at, own->free_at), max64(queue->free_at, requester->ready_at));
    if (requester->last_bytes)
      at = max64(at, requester->last_at + wire_time(requester->last_bytes, sender->ps_per_kib));
    if (!queue->closed &&
        (!best || at < *due ||
         (at == *due && outranks(port, own, sender->queue, pump->senders[*best].queue)))) {
      best = link;
      *due = at;
    }
    link = &requester->next_listed;
  }
  return best;
}

void nic_serve(struct pump *pump, struct event event, int64_t now) {
  uint32_t nic = event.id;
  struct port *port = &pump->ports[nic];
  struct port_workings *own = &pump->workings->ports[nic];
  const struct outlet *outlet = &pump->outlets[nic];
  if (event.at != own->wake_at)
    return; /* an earlier wake-up took its place */
  own->wake_at = NEVER;
  int64_t due = NEVER;
  uint32_t *link = choose(pump, nic, &due);
  if (!link)
    return;
  uint32_t id = *link, queue = pump->senders[id].queue;
  if (due > event.at) {
    nic_wake(pump, nic, due);
    return;
  }
  if (port->queue[queue].bytes >= FRAMES_IN_TC * outlet->largest_frame) {
    nic_wake(pump, nic, now + wire_time(outlet->largest_frame, port->ps_per_kib));
    return;
  }

  int64_t at = catch_up(pump->lab, due, now, LAG_SENDER);
  port->posted_at = max64(at, 1);
  int64_t bytes = requester_send(pump, id, at);
  port->posted_at = 0;
  own->free_at = at + wire_time(bytes, port->ps_per_kib);
  if (!port->queue[queue].strict) {
    own->round = tag_of(own, queue);
    own->tag[queue] = own->round + (double)bytes / outlet->weight[queue];
  }
  *link = pump->workings->requesters[id].next_listed;
  append(pump->workings, link, id);
  nic_wake(pump, nic, max64(own->free_at, port->free_at));
}
