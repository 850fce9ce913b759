/* What it takes to stand in for a framework's own allocator, whose users read its counters and size
 * their work by them. The PyTorch adapter (docs/pytorch.md) is built on it. */
#ifndef FOREBAY_FRAMEWORKS_H_
#define FOREBAY_FRAMEWORKS_H_

#include "forebay/forebay.h"
#include "forebay/pools.h"

#ifdef __cplusplus
extern "C" {
#endif

/* All of a device's pools of one kind of memory, together. */
typedef struct forebay_totals {
  uint64_t requested_bytes;
  uint64_t live_bytes;
  uint64_t absent_bytes; /* the part of `live_bytes` that is asleep, or in host pages */
  uint64_t reserved_bytes;
  uint64_t peak_reserved_bytes; /* since forebay_reset_peaks on the default pool */

  /* These only grow, also when a pool is destroyed. */
  uint64_t driver_allocations; /* chunks and pages that the driver has given */
  uint64_t driver_frees;
  uint64_t retries; /* requests that found no room to grow, whether or not they were then served */
  uint64_t host_waits;
} forebay_totals;

/* It starts no pool. */
FOREBAY_API forebay_status forebay_get_totals(forebay_device* device, forebay_memory_kind kind,
                                              forebay_totals* totals, size_t totals_size);

/* How the same pools' memory is cut up. A split is free memory that cannot go back to the driver,
 * since it shares a chunk or a page with a block. */
typedef struct forebay_layout {
  uint64_t segments;
  uint64_t splits;
  uint64_t split_bytes;
} forebay_layout;

/* It starts no pool, and takes time in proportion to the number of large blocks. */
FOREBAY_API forebay_status forebay_get_layout(forebay_device* device, forebay_memory_kind kind,
                                              forebay_layout* layout, size_t layout_size);

/* forebay_visit_segments, for one pool of any kind. */
FOREBAY_API forebay_status forebay_visit_segments_of(forebay_pool* pool,
                                                     void (*visit)(void* context,
                                                                   const forebay_segment* segment),
                                                     void* context);

/* Cuts the driver's account of the device's bytes down to what `limit` and `headroom` allow. Unlike
 * forebay_correct_memory_info, it leaves the cache out of the free bytes, and ignores the
 * framework's own limit: a framework reports those two by itself. It starts no pool. */
FOREBAY_API forebay_status forebay_limit_memory_info(forebay_device* device, size_t* free_bytes,
                                                     size_t* total_bytes);

/* The pool that serves what this thread now asks of `asked`: that of a scope, or `asked` itself. */
FOREBAY_API forebay_status forebay_get_scoped_pool(forebay_pool* asked, forebay_pool** pool);

/* Calls `function`. The interposer leaves what this thread allocates meanwhile to the driver, and
 * does not count it toward the limit. That is right for memory that will be a pool's segment; see
 * FOREBAY_NOT_YET. */
FOREBAY_API void forebay_without_interposer(void (*function)(void* context), void* context);

/* For a caller that holds a lock which must not be held across a wait, and is costly to let go of,
 * as Python's GIL is. These two call `yield` first if they cannot finish at once, and a warm
 * request on a registered stream can. It is called at most once, and may call Forebay. Otherwise
 * they are forebay_allocate_aligned, and forebay_free_on or, if `stream` is NULL, forebay_free. */
FOREBAY_API forebay_status forebay_allocate_yielding(forebay_pool* pool, size_t bytes,
                                                     size_t alignment, forebay_stream stream,
                                                     void** pointer, void (*yield)(void* context),
                                                     void* context);
FOREBAY_API forebay_status forebay_free_yielding(void* pointer, const forebay_stream* stream,
                                                 void (*yield)(void* context), void* context);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_FRAMEWORKS_H_ */
