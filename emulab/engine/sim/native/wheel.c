/* Opens the timing wheel's slots. */
#include "wheel.h"

#define FEW 24 /* entries, for which an insertion sort is the fastest */

static void insertion_sort(struct wheel_entry *entries, size_t count) {
  for (size_t i = 1; i < count; i++) {
    struct wheel_entry moved = entries[i];
    size_t at = i;
    for (; at && entries[at - 1].key > moved.key; at--)
      entries[at] = entries[at - 1];
    entries[at] = moved;
  }
}

/* A radix sort from the highest bits that differ. Keys are spread evenly, so it takes few passes. */
static void sort(struct wheel_entry *entries, struct wheel_entry *scratch, size_t count) {
  uint64_t differing = 0;
  for (size_t i = 1; count > FEW && i < count; i++)
    differing |= entries[i].key ^ entries[0].key;
  if (!differing) {
    insertion_sort(entries, count);
    return;
  }
  int bits = min64(64 - __builtin_clzll(count), 9), shift = max64(64 - __builtin_clzll(differing) - bits, 0);
  uint32_t buckets = 1u << bits, ends[(1 << 9) + 1];
  __builtin_memset(ends, 0, (buckets + 1) * sizeof *ends);
  for (size_t i = 0; i < count; i++)
    ends[(entries[i].key >> shift & (buckets - 1)) + 1]++;
  for (uint32_t bucket = 1; bucket < buckets; bucket++)
    ends[bucket] += ends[bucket - 1];
  for (size_t i = 0; i < count; i++)
    scratch[ends[entries[i].key >> shift & (buckets - 1)]++] = entries[i];
  __builtin_memcpy(entries, scratch, count * sizeof *entries);
  for (uint32_t bucket = 0, start = 0; bucket < buckets; start = ends[bucket++])
    if (ends[bucket] - start > FEW)
      sort(entries + start, scratch, ends[bucket] - start);
  insertion_sort(entries, count);
}

static int64_t next_slot_in_use(const struct wheel *wheel) {
  for (int64_t slot = wheel->open_slot + 1;; slot = (slot | 63) + 1) {
    uint64_t from_it_on = wheel->in_use[slot / 64 % (SLOTS / 64)] >> slot % 64;
    if (from_it_on)
      return slot + __builtin_ctzll(from_it_on);
  }
}

void wheel_advance(struct core *core, struct wheel *wheel, int64_t limit) {
  int64_t last = limit >> wheel->slot_bits;
  int64_t slot = wheel->slots_in_use ? next_slot_in_use(wheel) : NEVER;
  if (slot > last) {
    wheel->open_slot = max64(wheel->open_slot, last);
    return;
  }
  uint32_t place = slot & (SLOTS - 1);
  size_t count = 0;
  for (struct chunk *chunk = wheel->slots[place], *next; chunk; chunk = next) {
    if (count + CHUNK_ENTRIES > wheel->sorted_capacity &&
        !reserve(core, &wheel->sorted, &wheel->sorted_capacity, count + CHUNK_ENTRIES, sizeof *wheel->sorted))
      return;
    __builtin_memcpy(wheel->sorted + count, chunk->entries, sizeof chunk->entries);
    count += chunk->count;
    next = chunk->next;
    pool_give(&wheel->chunks, chunk, sizeof *chunk);
  }
  wheel->slots[place] = NULL;
  wheel->in_use[place / 64] &= ~(1ull << place % 64);
  wheel->slots_in_use--;
  wheel->open_slot = slot;
  if (count <= FEW) {
    for (size_t i = 0; i < count; i++)
      __builtin_prefetch(wheel->sorted[i].item);
    insertion_sort(wheel->sorted, count);
  } else if (reserve(core, &wheel->scratch, &wheel->scratch_capacity, count, sizeof *wheel->scratch)) {
    sort(wheel->sorted, wheel->scratch, count);
  }
  wheel->next = wheel->sorted;
  wheel->end = wheel->sorted + count;
}

void wheel_free(struct wheel *wheel) {
  pool_free(&wheel->chunks);
  free(wheel->sorted);
  free(wheel->scratch);
}
