/* The queue of future events. */
#include "internal.h"

static int earlier(const struct queued_event *a, const struct queued_event *b) {
  return a->event.at != b->event.at ? a->event.at < b->event.at : a->order < b->order;
}

void schedule_in_order(struct core *core, struct event event, uint64_t order) {
  struct event_queue *queue = &core->state->events;
  if (!reserve(core, &queue->items, &queue->capacity, queue->count + 1, sizeof *queue->items))
    return;
  struct queued_event added = {event, order};
  size_t at = queue->count++;
  for (; at && earlier(&added, &queue->items[(at - 1) / 2]); at = (at - 1) / 2)
    queue->items[at] = queue->items[(at - 1) / 2];
  queue->items[at] = added;
}

void schedule(struct core *core, struct event event) {
  schedule_in_order(core, event, core->state->events.added++);
}

struct event take_event(struct event_queue *queue) {
  struct queued_event *items = queue->items;
  struct event first = items[0].event;
  struct queued_event moved = items[--queue->count];
  size_t at = 0;
  for (size_t child = 1; child < queue->count; child = 2 * at + 1) {
    child += child + 1 < queue->count && earlier(&items[child + 1], &items[child]);
    if (!earlier(&items[child], &moved))
      break;
    items[at] = items[child];
    at = child;
  }
  items[at] = moved;
  return first;
}
