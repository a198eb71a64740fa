/* Items of one size, which are reused the latest first, while they are still in the cache. */
#pragma once
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "internal.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

#define BLOCK_BYTES (1 << 21) /* a huge page */
#define CACHE_LINE 64

/* Spare items, and blocks, are chained through their first word. */
struct pool {
  void *spare, *blocks;
};

INLINE void pool_give(struct pool *pool, void *item, size_t size) {
  __builtin_memcpy(item, &pool->spare, sizeof pool->spare);
  pool->spare = item;
  ASAN_POISON_MEMORY_REGION(item, size);
  (void)size;
}

static inline int pool_grow(struct core *core, struct pool *pool, size_t size) {
  uint8_t *block = aligned_alloc(BLOCK_BYTES, BLOCK_BYTES);
  if (!block) {
    fail(core, ENOMEM);
    return 0;
  }
#ifdef MADV_HUGEPAGE
  madvise(block, BLOCK_BYTES, MADV_HUGEPAGE);
#endif
  __builtin_memcpy(block, &pool->blocks, sizeof pool->blocks);
  pool->blocks = block;
  for (size_t n = (BLOCK_BYTES - CACHE_LINE) / size; n--;)
    pool_give(pool, block + CACHE_LINE + n * size, size);
  return 1;
}

/* Return an item as it was left, or nothing after a failure. */
INLINE void *pool_take(struct core *core, struct pool *pool, size_t size) {
  if (!pool->spare && !pool_grow(core, pool, size))
    return NULL;
  void *item = pool->spare;
  ASAN_UNPOISON_MEMORY_REGION(item, size);
  __builtin_memcpy(&pool->spare, item, sizeof pool->spare);
  return item;
}

static inline void pool_free(struct pool *pool) {
  for (void *block; (block = pool->blocks); free(block))
    __builtin_memcpy(&pool->blocks, block, sizeof pool->blocks);
}
