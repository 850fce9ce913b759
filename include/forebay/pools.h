/* Pools with a purpose: other kinds of memory, graphs, sleep, peers and other processes.
 * docs/pools.md and docs/graph-capture.md explain them. */
#ifndef FOREBAY_POOLS_H_
#define FOREBAY_POOLS_H_

#include "forebay/forebay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Kinds of pool ---- */

/* The CPU can touch pinned and managed memory outside any stream, so a freed block of those kinds
 * is reused only when all work on it is complete, even by its own stream. */
typedef enum forebay_memory_kind {
  FOREBAY_DEVICE_MEMORY = 0,
  FOREBAY_PINNED_MEMORY = 1,
  FOREBAY_MANAGED_MEMORY = 2
} forebay_memory_kind;

/* forebay_default_pool, for any kind. The device's options bind its own memory only. */
FOREBAY_API forebay_status forebay_default_pool_of(forebay_device* device, forebay_memory_kind kind,
                                                   forebay_pool** pool);

/* Zero it, and set what you need. The functions run one at a time, on whichever thread needs them,
 * and keep the pool from growing meanwhile. So they must not call Forebay. */
typedef struct forebay_pool_spec {
  const char* name;
  const char* options; /* NULL for the defaults */
  forebay_memory_kind kind;

  /* 1 for memory that a communication library registers: each segment is one physical allocation,
   * RDMA-capable where the device is, and stays until the pool is destroyed. */
  int32_t communication;

  /* 1 if the pool may serve ordinary work while it has graphs. A freed block then serves only
   * its own stream, or its own capture. Treat work on a stream as one more graph that shares the
   * pool with those captured there; see forebay_announce_capture. */
  int32_t beside_graphs;

  /* Both or neither: where the pool gets its segments, instead of the device. `allocate` returns
   * NULL if there is no memory, or else FOREBAY_NOT_YET. Work on a segment is complete when it is
   * freed. Only the limits bound such a pool, and not the device's free bytes. */
  void* (*allocate)(void* context, size_t bytes);
  void (*deallocate)(void* context, void* segment, size_t bytes);

  /* For a communication pool, either or both: told of each segment before its first use and after
   * its last. If `segment_added` returns nonzero, the allocation fails with FOREBAY_REFUSED. */
  int (*segment_added)(void* context, void* segment, size_t bytes);
  void (*segment_removed)(void* context, void* segment, size_t bytes);

  void* context;

  /* NULL, or a pool of the same device that this one sleeps and wakes with. It also gives this one
   * its `backing` and `overflow`, where `options` does not. It must be awake, and have no parent
   * itself. It may be destroyed first, unless this one is asleep, and no new pool gets its handle
   * while this one exists. */
  forebay_pool* parent;
} forebay_pool_spec;

/* For an `allocate` that can get a segment only by calling Forebay, or by taking a lock that
 * Forebay's callers may hold. The request fails at once with FOREBAY_REFUSED. Its caller can then
 * get the segment with no lock held, keep it for `allocate`, and make the request again. */
#define FOREBAY_NOT_YET ((void*)UINTPTR_MAX)

FOREBAY_API forebay_status forebay_pool_create_from(forebay_device* device,
                                                    const forebay_pool_spec* spec, size_t spec_size,
                                                    forebay_pool** pool);

/* Calls `visit` for each of the device's pools, those that Forebay made for graphs included, with
 * no lock held. */
FOREBAY_API forebay_status forebay_visit_pools(forebay_device* device,
                                               void (*visit)(void* context, const char* name,
                                                             forebay_memory_kind kind,
                                                             const forebay_stats* stats),
                                               void* context);

/* What the device's pools of its own memory hold together, and the most that they have held since
 * forebay_reset_peaks on the default pool. It starts that pool. */
FOREBAY_API forebay_status forebay_get_reserved(forebay_device* device, uint64_t* bytes,
                                                uint64_t* peak_bytes);

/* A stretch of addresses with a pool's memory. Every live block lies within one. */
typedef struct forebay_segment {
  forebay_pool* pool;
  void* address;
  size_t bytes;
  int32_t plain; /* 1 for one whole allocation, as from cudaMalloc; 0 for mapped pages */
} forebay_segment;

/* Calls `visit` for each segment of those pools, with no lock held. Bytes that are in use through a
 * view are listed only there. */
FOREBAY_API forebay_status forebay_visit_segments(forebay_device* device,
                                                  void (*visit)(void* context,
                                                                const forebay_segment* segment),
                                                  void* context);

/* ---- Scopes ---- */

/* Until the matching pop, what this thread asks of the default pool of the same device and kind
 * comes from `pool`. Scopes nest, and the innermost wins. */
FOREBAY_API forebay_status forebay_pool_push(forebay_pool* pool);

/* Ends this thread's innermost scope, which must be that of `pool`. */
FOREBAY_API forebay_status forebay_pool_pop(forebay_pool* pool);

/* Nonzero while this thread has a scope, or is in a call of Forebay's that may hold a lock. A
 * replacement of malloc that is built on Forebay must then take its large blocks from elsewhere. */
FOREBAY_API int forebay_thread_is_inside(void);

/* ---- Graph capture ----
 *
 * What a capturing stream asks of the default pool comes from a graph pool. Any block that is
 * allocated, recorded or freed on a capturing stream serves nobody else until that graph, and all
 * that was made from it, is destroyed and has finished running.
 *
 * A capture on bare streams is noticed at the first call that names one of them, and gets a graph
 * pool of its own; forebay_free names none, so use forebay_free_on there. A capture in which a
 * registered stream takes part must be announced.
 *
 * The driver is late in reporting that a graph is gone. So an allocation or a wake waits for that
 * before it fails, and so does a trim of the default pool, for the graphs that were noticed or
 * whose pool has been destroyed. */

/* Announces that `stream` is about to be captured, with the named `pool` as its graph pool. Call it
 * just before each capture, on the same thread, and keep the pool while the graph may run.
 *
 * Graphs that share a pool reuse each other's freed blocks: run them one at a time, and finish with
 * a block before launching a graph that was captured while it was free. As long as it has graphs,
 * the pool gives nothing back, and is FOREBAY_GRAPH_POOL to allocations outside a capture.
 *
 * Forebay cannot watch the graph if the capturing thread makes no call during the capture. What
 * other threads free meanwhile on its streams then stays reserved until the pool is destroyed. */
FOREBAY_API forebay_status forebay_announce_capture(forebay_pool* pool, forebay_stream stream);

/* Ends the announcement. Call it after the capture has ended or failed; `stream` must live until
 * then. */
FOREBAY_API forebay_status forebay_conclude_capture(forebay_pool* pool);

/* Which blocks of a pool are live. While it exists the pool gives nothing back. */
typedef struct forebay_checkpoint forebay_checkpoint;

FOREBAY_API forebay_status forebay_checkpoint_create(forebay_pool* pool,
                                                     forebay_checkpoint** checkpoint);

/* Makes exactly the checkpoint's blocks live, at their addresses; it restores no contents. It waits
 * for the device. Then it calls `visit`, unless NULL, for each block that it
 * freed (`live` is 0), and for each that it made live again (1). No other call may be using the
 * pool or its blocks. FOREBAY_IN_USE while some are exported, or used by another pool's graph. */
FOREBAY_API forebay_status forebay_checkpoint_restore(forebay_checkpoint* checkpoint,
                                                      void (*visit)(void* context, void* pointer,
                                                                    size_t bytes, int live),
                                                      void* context);

/* NULL is ignored. */
FOREBAY_API forebay_status forebay_checkpoint_destroy(forebay_checkpoint* checkpoint);

/* ---- Sleep ---- */

typedef enum forebay_sleep_mode {
  FOREBAY_KEEP_CONTENTS = 0, /* in the CPU's memory */
  FOREBAY_DISCARD_CONTENTS = 1,
  FOREBAY_KEEP_CHILDRENS_CONTENTS = 2 /* for a caller that saves the pool's own blocks itself */
} forebay_sleep_mode;

/* Waits for the device, and releases all of the pool's physical memory. Its blocks keep their
 * addresses and may be freed, but no work may touch them, and allocation is FOREBAY_ASLEEP. Handles
 * that were exported go stale. It needs the `pages` backing. The pool's children sleep too.
 *
 * Kept contents go to pinned memory, as far as that leaves a tenth of the machine's or the
 * container's memory free, and the rest to pageable memory. */
FOREBAY_API forebay_status forebay_pool_sleep(forebay_pool* pool, forebay_sleep_mode mode);

/* Maps memory at the same addresses again, except for blocks that were freed meanwhile. If it
 * fails, the pool sleeps on with its contents. Freeing the pinned copy waits for the device. */
FOREBAY_API forebay_status forebay_pool_wake(forebay_pool* pool);

/* ---- Several devices ---- */

/* Lets work on `peer` use all that `device` has in pools and imports, now and later. */
FOREBAY_API forebay_status forebay_enable_peer_access(forebay_device* device, forebay_device* peer);

/* forebay_record_stream, for the streams of another device: work on any of them uses the block too,
 * up to the time that it is freed. forebay_record_stream itself refuses such a stream where the
 * driver can tell, which is from CUDA 12.8. */
FOREBAY_API forebay_status forebay_record_peer(void* pointer, forebay_device* peer);

/* ---- Other processes ---- */

/* Plain bytes, to send by any means to a process of the same user on this machine. */
typedef struct forebay_share_handle {
  unsigned char bytes[64];
} forebay_share_handle;

/* Offers a live block, as it will be after the work now queued on `stream`. The handle may be
 * imported any number of times until the block is freed. After that the memory still serves nobody
 * else until every importer has closed it or died. */
FOREBAY_API forebay_status forebay_export(void* pointer, forebay_stream stream,
                                          forebay_share_handle* handle);

/* Maps the block, and orders later work on `stream` behind the exporter's. `bytes`, unless NULL,
 * gets the size that the exporter asked for. With the `pages` backing, the mapping outlives the
 * exporter.
 * FOREBAY_STALE_HANDLE if the block was freed or its process is gone; FOREBAY_BAD_HANDLE if the
 * handle is damaged. */
FOREBAY_API forebay_status forebay_import(forebay_device* device,
                                          const forebay_share_handle* handle, forebay_stream stream,
                                          void** pointer, size_t* bytes);

/* Waits for the device, and unmaps what forebay_import gave. The exporter knows when it returns. */
FOREBAY_API forebay_status forebay_close_import(void* pointer);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_POOLS_H_ */
