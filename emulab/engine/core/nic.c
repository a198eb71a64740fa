/* A NIC's scheduler: which queue pair sends next, and when.
 *
 * Each class keeps its queue pairs in two pairing heaps, so that a NIC with thousands of them takes
 * little longer for a packet than one with a single one.
 */
#include "internal.h"

/* Join two heaps. `before` is a node's left sibling, or else its parent. */
static struct requester *meld(struct requester *a, struct requester *b) {
  if (!a || !b)
    return a ? a : b;
  struct requester *top = b->key < a->key ? b : a, *below = top == a ? b : a;
  if ((below->sibling = top->child))
    below->sibling->before = below;
  below->before = top;
  top->child = below;
  return top;
}

static struct requester *meld_siblings(struct requester *first) {
  struct requester *pairs = NULL, *all = NULL;
  while (first) {
    struct requester *second = first->sibling, *rest = second ? second->sibling : NULL;
    struct requester *pair = meld(first, second);
    pair->sibling = pairs;
    pairs = pair;
    first = rest;
  }
  while (pairs) {
    struct requester *rest = pairs->sibling;
    all = meld(all, pairs);
    pairs = rest;
  }
  return all;
}

INLINE void insert(struct requester **heap, struct requester *requester, int64_t key) {
  requester->heap = heap;
  requester->key = key;
  requester->child = NULL;
  *heap = *heap ? meld(*heap, requester) : requester;
}

INLINE void take_out(struct requester *requester) {
  struct requester **heap = requester->heap;
  struct requester *children = requester->child ? meld_siblings(requester->child) : NULL;
  requester->heap = NULL;
  if (*heap == requester) {
    *heap = children;
    return;
  }
  struct requester *before = requester->before;
  *(before->child == requester ? &before->child : &before->sibling) = requester->sibling;
  if (requester->sibling)
    requester->sibling->before = before;
  *heap = meld(*heap, children);
}

INLINE int64_t paced_until(const struct sender *sender, const struct requester *requester) {
  int64_t gap = requester->last_bytes ? wire_time(requester->last_bytes, sender->ps_per_kib) : 0;
  return max64(requester->ready_at, requester->last_at + gap);
}

void nic_wake(struct core *core, uint32_t id, int64_t at) {
  struct nic *nic = &core->state->nics[id];
  if (at < nic->wake_at)
    engine_wake_nic(core, id, nic->wake_at = at);
}

/* Tell the NIC that a queue pair has something to send from `at` on, or has a new pace. */
void nic_offer(struct core *core, uint32_t id, int64_t at) {
  const struct sender *sender = &core->senders[id];
  struct requester *requester = &core->state->requesters[id];
  struct nic *nic = &core->state->nics[sender->nic];
  requester->ready_at = max64(requester->ready_at, at);
  if (requester->heap)
    take_out(requester);
  else
    requester->turn = nic->turns++;
  insert(&nic->queue[sender->queue].paced, requester, paced_until(sender, requester));
  nic->classes |= 1 << sender->queue;
  nic_wake(core, sender->nic, max64(requester->key, nic->free_at));
}

/* Return the earliest time at which a class can send, or NEVER. Those due by `at` become ready. */
INLINE int64_t class_due(struct core *core, uint32_t id, uint32_t queue, int64_t at, int64_t now) {
  struct nic *nic = &core->state->nics[id];
  struct requester **paced = &nic->queue[queue].paced, **ready = &nic->queue[queue].ready;
  for (struct requester *first; (first = *paced) && first->key <= at;) {
    take_out(first);
    insert(ready, first, first->turn);
  }
  while (*ready && !requester_has_work(core, *ready - core->state->requesters))
    take_out(*ready);
  if (!*ready && !*paced) {
    nic->classes &= ~(1 << queue);
    return NEVER;
  }
  if (port_of(core, id)->queue[queue].paused)
    return NEVER;
  int64_t due = *ready ? paced_until(&core->senders[*ready - core->state->requesters], *ready) : (*paced)->key;
  return max64(max64(due, nic->free_at), engine_nic_free_at(core, id, queue, now));
}

/* Return when the NIC next has a frame to send, as far as it can tell without choosing one. */
INLINE int64_t next_due(const struct nic *nic) {
  int64_t due = NEVER;
  for (uint32_t set = nic->classes; set; set &= set - 1) {
    uint32_t queue = __builtin_ctz(set);
    if (nic->queue[queue].ready)
      return nic->free_at;
    if (nic->queue[queue].paced)
      due = min64(due, nic->queue[queue].paced->key);
  }
  return max64(due, nic->free_at);
}

void nic_serve(struct core *core, uint32_t id, int64_t woken_at, int64_t now) {
  struct nic *nic = &core->state->nics[id];
  const struct port *port = port_of(core, id);
  if (woken_at != nic->wake_at)
    return; /* an earlier wake-up took its place */
  nic->wake_at = NEVER;
  int64_t due[QUEUES], later = NEVER;
  uint32_t eligible = 0;
  for (uint32_t set = nic->classes; set; set &= set - 1) {
    uint32_t queue = __builtin_ctz(set);
    due[queue] = class_due(core, id, queue, woken_at, now);
    eligible |= (due[queue] <= woken_at) << queue;
    later = min64(later, due[queue]);
  }
  if (!eligible) {
    nic_wake(core, id, later);
    return;
  }
  uint32_t queue = pick_class(&nic->scheduler, port, eligible);
  int64_t at = engine_start_frame(core, id, queue, due[queue], now);
  if (at > now) {
    nic_wake(core, id, at);
    return;
  }

  struct requester *requester = nic->queue[queue].ready;
  uint32_t sender = requester - core->state->requesters;
  take_out(requester);
  int64_t bytes = requester_send(core, sender, at);
  nic->free_at = at + wire_time(bytes, port->ps_per_kib);
  charge_class(&nic->scheduler, port, queue, bytes);
  requester->turn = nic->turns++;
  if (requester_has_work(core, sender))
    insert(&nic->queue[queue].paced, requester, paced_until(&core->senders[sender], requester));
  nic_wake(core, id, next_due(nic));
}
