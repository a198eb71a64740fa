/* The pump's queue of future events. */
#include <errno.h>
#include <stdlib.h>

#include "workings.h"

static int earlier(const struct appointment *a, const struct appointment *b) {
  return a->event.at != b->event.at ? a->event.at < b->event.at : a->order < b->order;
}

void agenda_add(struct pump *pump, struct event event) {
  struct agenda *agenda = &pump->workings->agenda;
  if (agenda->count == agenda->capacity) {
    size_t capacity = 2 * agenda->capacity + 1024;
    struct appointment *items = realloc(agenda->items, capacity * sizeof *items);
    if (!items) {
      fail(pump, ENOMEM);
      return;
    }
    agenda->items = items;
    agenda->capacity = capacity;
  }
  /* NICs that are due together go last, and by lot, or the same one would always get the last room
   * in a buffer. */
  uint64_t order = event.kind == EVENT_SEND ? 1ull << 63 | draw(&pump->random) : agenda->added++;
  struct appointment added = {event, order};
  size_t at = agenda->count++;
  for (; at && earlier(&added, &agenda->items[(at - 1) / 2]); at = (at - 1) / 2)
    agenda->items[at] = agenda->items[(at - 1) / 2];
  agenda->items[at] = added;
}

int64_t agenda_next(const struct agenda *agenda) {
  return agenda->count ? agenda->items[0].event.at : NEVER;
}

struct event agenda_take(struct agenda *agenda) {
  struct appointment *items = agenda->items;
  struct event first = items[0].event;
  struct appointment moved = items[--agenda->count];
  size_t at = 0;
  for (size_t child = 1; child < agenda->count; child = 2 * at + 1) {
    child += child + 1 < agenda->count && earlier(&items[child + 1], &items[child]);
    if (!earlier(&items[child], &moved))
      break;
    items[at] = items[child];
    at = child;
  }
  items[at] = moved;
  return first;
}
