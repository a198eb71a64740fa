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
  if (requester_has_work(pump, id))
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

static int is_full(const struct pump *pump, uint32_t nic, uint32_t queue) {
  return pump->ports[nic].queue[queue].bytes >= FRAMES_IN_TC * pump->lab->largest_frame;
}

static int64_t frame_time(const struct pump *pump, uint32_t nic) {
  return wire_time(pump->lab->largest_frame, pump->ports[nic].ps_per_kib);
}

/* Return the list link of the queue pair that sends next, and set `due`. Unlist idle ones. */
static uint32_t *choose(struct pump *pump, uint32_t nic, int64_t now, int64_t *due) {
  const struct port *port = &pump->ports[nic];
  struct port_workings *own = &pump->workings->ports[nic];
  uint32_t *best = NULL;
  for (uint32_t *link = &own->first_listed; *link != NO_SENDER;) {
    const struct sender *sender = &pump->senders[*link];
    struct requester *requester = &pump->workings->requesters[*link];
    if (!requester_has_work(pump, *link)) {
      requester->listed = 0;
      *link = requester->next_listed;
      continue;
    }
    const struct queue *queue = &port->queue[sender->queue];
    if (now < port->kernel_until && is_full(pump, nic, sender->queue))
      requester->ready_at = max64(requester->ready_at, now + frame_time(pump, nic));
    int64_t at = max64(own->free_at, requester->ready_at);
    /* Beside the host's own traffic, HTB must choose, so frames wait there and not for the wire. */
    at = max64(at, now < port->kernel_until ? own->opened_at[sender->queue]
                                            : max64(port->free_at, queue->free_at));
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
  uint32_t *link = choose(pump, nic, now, &due);
  if (!link)
    return;
  uint32_t id = *link, queue = pump->senders[id].queue;
  if (due > event.at) {
    nic_wake(pump, nic, due);
    return;
  }
  if (is_full(pump, nic, queue)) {
    nic_wake(pump, nic, now + frame_time(pump, nic));
    return;
  }

  int64_t at = catch_up(pump->lab, due, now, LAG_SENDER);
  int64_t bytes = requester_send(pump, id, at);
  own->free_at = at + wire_time(bytes, port->ps_per_kib);
  if (!port->queue[queue].strict) {
    own->round = tag_of(own, queue);
    own->tag[queue] = own->round + (double)bytes / outlet->weight[queue];
  }
  *link = pump->workings->requesters[id].next_listed;
  append(pump->workings, link, id);
  nic_wake(pump, nic, own->free_at);
}
