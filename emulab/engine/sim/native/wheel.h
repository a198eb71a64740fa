/* A timing wheel for the events of packets, which all lie a little way ahead.
 *
 * A slot gathers its events unordered, and is sorted when its turn comes. What lies within that
 * open slot, or a whole turn ahead, goes to the core's event queue.
 */
#pragma once
#include "pool.h"

#define SLOTS (1 << 14)
#define CHUNK_ENTRIES 7

struct wheel_entry {
  uint64_t key; /* the time within its slot, and below that the order at one instant */
  void *item;
};

struct chunk {
  struct chunk *next;
  uint64_t count;
  struct wheel_entry entries[CHUNK_ENTRIES];
};

struct wheel {
  struct wheel_entry *next, *end; /* what is left of the open slot */
  int64_t open_slot;              /* counted from time 0 */
  uint32_t slot_bits;
  int64_t slots_in_use;
  struct pool chunks;
  struct wheel_entry *sorted, *scratch;
  size_t sorted_capacity, scratch_capacity;
  uint64_t in_use[SLOTS / 64];
  struct chunk *slots[SLOTS];
};

/* Return whether the wheel takes an event of that time. */
INLINE int wheel_add(struct core *core, struct wheel *wheel, int64_t at, uint32_t order, void *item) {
  int64_t slot = at >> wheel->slot_bits;
  if ((uint64_t)(slot - wheel->open_slot - 1) >= SLOTS - 1)
    return 0;
  uint32_t place = slot & (SLOTS - 1);
  struct chunk *chunk = wheel->slots[place];
  if (!chunk || chunk->count == CHUNK_ENTRIES) {
    struct chunk *fresh = pool_take(core, &wheel->chunks, sizeof *fresh);
    if (!fresh)
      return 0;
    wheel->slots_in_use += !chunk;
    wheel->in_use[place / 64] |= 1ull << place % 64;
    fresh->next = chunk;
    fresh->count = 0;
    chunk = wheel->slots[place] = fresh;
  }
  uint64_t within = at - (slot << wheel->slot_bits);
  chunk->entries[chunk->count++] = (struct wheel_entry){within << 32 | order, item};
  return 1;
}

INLINE int64_t wheel_next_at(const struct wheel *wheel) {
  return (wheel->open_slot << wheel->slot_bits) + (wheel->next->key >> 32);
}

/* Once the open slot is empty, open the next that has events, unless it begins after `limit`. */
void wheel_advance(struct core *core, struct wheel *wheel, int64_t limit);
void wheel_free(struct wheel *wheel);
