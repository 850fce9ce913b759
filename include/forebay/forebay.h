/* Forebay's C interface: a caching, stream-ordered allocator for device memory.
 *
 * Every function may be called from any thread. One that fails changes no block, and leaves the
 * cause in forebay_last_error(). Structs only ever grow at their end, so a function that fills one
 * takes the caller's sizeof. */
#ifndef FOREBAY_FOREBAY_H_
#define FOREBAY_FOREBAY_H_

#include <stddef.h>
#include <stdint.h>

#if defined(__has_attribute) && __has_attribute(noplt)
#define FOREBAY_API __attribute__((visibility("default"), noplt))
#else
#define FOREBAY_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Errors ---- */

typedef enum forebay_status {
  FOREBAY_OK = 0,
  FOREBAY_OUT_OF_MEMORY = 1,
  FOREBAY_INVALID_ARGUMENT = 2,
  FOREBAY_BAD_OPTION = 3,
  FOREBAY_BAD_ALIGNMENT = 4,
  FOREBAY_SIZE_OVERFLOW = 5,
  FOREBAY_DOUBLE_FREE = 6,      /* in Forebay's memory, but in no live block */
  FOREBAY_INTERIOR_POINTER = 7, /* in a live block, but not at its start */
  FOREBAY_FOREIGN_POINTER = 8,  /* not in Forebay's memory */
  FOREBAY_UNKNOWN_DEVICE = 9,
  FOREBAY_UNAVAILABLE = 10, /* no driver, a driver that has shut down, or a forked child */
  FOREBAY_UNIMPLEMENTED = 11,
  FOREBAY_IN_USE = 12,
  FOREBAY_STREAM_CAPTURING = 13,
  FOREBAY_DEVICE_ERROR = 14,
  FOREBAY_INTERNAL_ERROR = 15,
  FOREBAY_ASLEEP = 16,
  FOREBAY_GRAPH_POOL = 17, /* the pool's free memory belongs to its graphs */
  FOREBAY_STALE_HANDLE = 18,
  FOREBAY_BAD_HANDLE = 19,
  FOREBAY_REFUSED = 20, /* by a function of the caller's */
  FOREBAY_CORRUPTION = 21,
  FOREBAY_NOT_A_PLUGIN = 22,     /* the file does not load, or has no forebay_plugin_entry */
  FOREBAY_PLUGIN_VERSION = 23,   /* of an ABI that this release does not know */
  FOREBAY_PLUGIN_INCOMPLETE = 24 /* it lacks a function, or a usable name */
} forebay_status;

/* The enumerator's name, such as "FOREBAY_DOUBLE_FREE". */
FOREBAY_API const char* forebay_status_name(forebay_status status);

/* Why this thread's latest failing call failed. Valid until the thread's next failing call. */
FOREBAY_API const char* forebay_last_error(void);

FOREBAY_API const char* forebay_version(void);

/* ---- Devices ---- */

typedef struct forebay_device forebay_device;

typedef struct forebay_backend_info {
  const char* name;    /* "cuda", "hip", "sycl", "host", "sim", or a plug-in's */
  const char* reason;  /* why it is unavailable, or "" */
  int32_t available;   /* 1 or 0 */
  int32_t num_devices; /* they are named "NAME:0", "NAME:1", ... */
} forebay_backend_info;

typedef struct forebay_device_info {
  const char* name; /* "cuda:0" */
  const char* description;
  uint64_t total_bytes;
  uint64_t free_bytes;
} forebay_device_info;

FOREBAY_API size_t forebay_backend_count(void);

/* Opens the back end's driver, if it has one. The strings are never freed. */
FOREBAY_API forebay_status forebay_get_backend_info(size_t index, forebay_backend_info* info,
                                                    size_t info_size);

/* Finds a target (see devices.h) such as "cuda:1", "host" or "sim". With no index it is the back
 * end's current device. FOREBAY_UNIMPLEMENTED if it lacks a feature that the name asks for. */
FOREBAY_API forebay_status forebay_find_device(const char* name, forebay_device** device);

FOREBAY_API forebay_status forebay_get_device_info(forebay_device* device,
                                                   forebay_device_info* info, size_t info_size);

/* Waits for all work on the device. */
FOREBAY_API forebay_status forebay_device_synchronize(forebay_device* device);

/* ---- Streams ----
 *
 * A stream is the device's own handle, such as a cudaStream_t. NULL is the device's default stream
 * (on CUDA the legacy one), which is always registered.
 *
 * A registered stream gets the fast path, for a promise: its owner unregisters it before destroying
 * it, and announces any graph capture that it takes part in (see pools.h). Any other handle is
 * bare: safe, slower, and required to be alive only during the call that it is passed to. */

typedef void* forebay_stream;

FOREBAY_API forebay_status forebay_stream_register(forebay_device* device, forebay_stream stream);
FOREBAY_API forebay_status forebay_stream_unregister(forebay_device* device, forebay_stream stream);

/* Creates a registered stream. Lower priorities run first; 0 is the default. */
FOREBAY_API forebay_status forebay_stream_create(forebay_device* device, int priority,
                                                 forebay_stream* stream);

/* Unregisters the stream if it is registered, and destroys it. Queued work still runs; only on hip
 * does the call wait for it. */
FOREBAY_API forebay_status forebay_stream_destroy(forebay_device* device, forebay_stream stream);

FOREBAY_API forebay_status forebay_stream_synchronize(forebay_device* device,
                                                      forebay_stream stream);

/* Runs `function` on the host, in stream order. It must call neither Forebay nor the driver. */
FOREBAY_API forebay_status forebay_stream_enqueue(forebay_device* device, forebay_stream stream,
                                                  void (*function)(void* context), void* context);

/* ---- Options and pools ---- */

typedef struct forebay_pool forebay_pool;

/* What the options come to on a device as it is now. Under on_demand, the initial, realloc and
 * max_chunk sizes are 0 unless an option or the device sets them. */
typedef struct forebay_config {
  const char* fit;     /* "best_fit" or "buddy" */
  const char* growth;  /* "on_demand" or "preallocate" */
  const char* backing; /* "pages" or "chunks" */
  const char* backing_reason;
  uint64_t available_bytes;
  uint64_t initial_bytes;
  uint64_t realloc_bytes;
  uint64_t min_chunk_bytes;
  uint64_t max_chunk_bytes;
  uint64_t padding_bytes;
  int32_t views; /* this and the rest are 1 or 0 */
  int32_t free_waits;
  int32_t native_ipc;
  int32_t red_zones;
} forebay_config;

/* Sets options ("name=value,...") for a device, over FOREBAY_CONF and earlier calls.
 * FOREBAY_IN_USE once the device has a pool. */
FOREBAY_API forebay_status forebay_configure(forebay_device* device, const char* options);

/* The strings are valid until the next forebay_configure on the device. */
FOREBAY_API forebay_status forebay_get_config(forebay_device* device, forebay_config* config,
                                              size_t config_size);

/* Changes the `limit` on all of the device's pools together, trimming them to it; UINT64_MAX lifts
 * it. FOREBAY_IN_USE if live blocks keep them above it. It starts the default pool. */
FOREBAY_API forebay_status forebay_set_limit(forebay_device* device, uint64_t bytes);

/* For an adapter, to pass on a limit that the program has given to its framework. It is kept beside
 * the `limit`, and the lower of the two holds, so neither lifts the other. It may be below what
 * live blocks need: the pools are trimmed, and then only refuse to grow. UINT64_MAX takes it back.
 * It starts the default pool. */
FOREBAY_API forebay_status forebay_set_framework_limit(forebay_device* device, uint64_t bytes);

/* The limit that holds now, or UINT64_MAX if there is none. It starts the default pool. */
FOREBAY_API forebay_status forebay_get_limit(forebay_device* device, uint64_t* bytes);

/* The pool that every library in the process shares. It lasts as long as the device. */
FOREBAY_API forebay_status forebay_default_pool(forebay_device* device, forebay_pool** pool);

/* A further pool, with its own options (NULL for the defaults) and counters. The device's `limit`
 * and `headroom` bind it too. */
FOREBAY_API forebay_status forebay_pool_create(forebay_device* device, const char* name,
                                               const char* options, forebay_pool** pool);

/* Waits for work on the pool's memory and returns all of it. FOREBAY_IN_USE while it has live
 * blocks, checkpoints, importers or scopes. Memory that graphs use stays until they are gone. No
 * other call may be using the pool. */
FOREBAY_API forebay_status forebay_pool_destroy(forebay_pool* pool);

/* ---- Allocation ---- */

/* Allocates memory for work queued on `stream` from now on, aligned to `min_chunk_size`. Size 0
 * gives NULL and FOREBAY_OK, and one above 32 TiB is FOREBAY_SIZE_OVERFLOW. On failure *pointer is
 * NULL. */
FOREBAY_API forebay_status forebay_allocate(forebay_pool* pool, size_t bytes, forebay_stream stream,
                                            void** pointer);

/* The same, aligned to a power of two of at most 1 GiB. */
FOREBAY_API forebay_status forebay_allocate_aligned(forebay_pool* pool, size_t bytes,
                                                    size_t alignment, forebay_stream stream,
                                                    void** pointer);

/* Says that work on `stream` uses the block too, up to the time that it is freed. */
FOREBAY_API forebay_status forebay_record_stream(void* pointer, forebay_stream stream);

/* Frees a block; NULL is ignored. Work already queued on the block's streams may go on using it.
 * If one of those streams is bare, other streams reuse the block only once a later call has named
 * that stream, or after a wait for the whole device. A second free is FOREBAY_DOUBLE_FREE, or
 * FOREBAY_FOREIGN_POINTER once the memory has gone back to the device. */
FOREBAY_API forebay_status forebay_free(void* pointer);

/* forebay_record_stream and forebay_free in one call. It shows that `stream` is alive, so it is the
 * way to free on a bare handle. */
FOREBAY_API forebay_status forebay_free_on(void* pointer, forebay_stream stream);

/* Returns cached memory to the device until the pool holds at most `target_bytes`, or only what
 * live blocks need. Waits for work on that memory if it must. FOREBAY_STREAM_CAPTURING during a
 * graph capture. */
FOREBAY_API forebay_status forebay_trim(forebay_pool* pool, uint64_t target_bytes);

/* The same for all pools of the device's own memory, until they hold at most `target_bytes`
 * together. It starts no pool. */
FOREBAY_API forebay_status forebay_trim_pools(forebay_device* device, uint64_t target_bytes);

/* Called, with no lock held, before an allocation of `bytes` fails. Returns nonzero if it freed
 * memory, and the allocation is then tried again, up to 64 times. A default pool's callbacks are
 * called for the device's other pools of its kind too, after their own. */
typedef int (*forebay_oom_callback)(void* context, size_t bytes);

FOREBAY_API forebay_status forebay_add_oom_callback(forebay_pool* pool,
                                                    forebay_oom_callback callback, void* context);

/* A call that another thread has already begun may still be running when this returns. */
FOREBAY_API forebay_status forebay_remove_oom_callback(forebay_pool* pool,
                                                       forebay_oom_callback callback,
                                                       void* context);

/* ---- Tags: who holds what ---- */

/* 0 is "untagged". */
typedef uint16_t forebay_tag;

/* The tag with this name, made on first use. A process may have 16,383. */
FOREBAY_API forebay_status forebay_find_tag(const char* name, forebay_tag* tag);

/* Tags this thread's allocations from now on. `previous`, unless NULL, gets the tag to restore. */
FOREBAY_API forebay_status forebay_set_tag(forebay_tag tag, forebay_tag* previous);

/* Calls `visit` for each tag with live blocks in the pool, largest first, with no lock held. */
FOREBAY_API forebay_status forebay_visit_tags(forebay_pool* pool,
                                              void (*visit)(void* context, const char* name,
                                                            uint64_t live_bytes, uint64_t blocks),
                                              void* context);

/* ---- Counters ---- */

typedef struct forebay_stats {
  uint64_t requested_bytes; /* live blocks, as asked for */
  uint64_t peak_requested_bytes;
  uint64_t live_bytes; /* live blocks, padded and rounded */
  uint64_t peak_live_bytes;
  uint64_t reserved_bytes; /* held from the device, cache included */
  uint64_t peak_reserved_bytes;
  uint64_t live_blocks;
  uint64_t allocations;
  uint64_t failed_allocations;
  uint64_t memory_calls; /* driver calls that get, map or return memory, failed ones included */
  uint64_t event_records;
  uint64_t event_queries; /* of events and of streams */
  uint64_t stream_waits;  /* a stream was made to wait for another */
  uint64_t host_waits;    /* the calling thread waited for the device */
  uint64_t handles;       /* physical handles held by the `pages` backing */
  uint64_t views;         /* views mapped now, idle ones included */
  uint64_t view_handles;  /* handles mapped for those views */
  uint64_t views_made;
  uint64_t sleeping_bytes; /* what the pool needs to wake; `reserved_bytes` is 0 meanwhile */
  uint64_t overflow_bytes; /* host pages held because the device was full; see forebay/overflow.h */
  uint64_t peak_overflow_bytes;
  uint64_t overflowed_allocations; /* requests that were served with such pages */
  uint64_t host_bytes;             /* host pages held by choice, with `place` or a move */
} forebay_stats;

FOREBAY_API forebay_status forebay_get_stats(forebay_pool* pool, forebay_stats* stats,
                                             size_t stats_size);

/* The sum over all pools of the device's own memory, with the counts of those that have been
 * destroyed. It starts no pool. `peak_reserved_bytes` is exact. Pools need not reach their other
 * peaks at the same time, so with several pools those are estimates. */
FOREBAY_API forebay_status forebay_get_device_stats(forebay_device* device, forebay_stats* stats,
                                                    size_t stats_size);

/* Sets each peak to its current value. For a default pool, it restarts the device's peaks too. */
FOREBAY_API forebay_status forebay_reset_peaks(forebay_pool* pool);

/* Checks every invariant of the pool. Slow; for tests. */
FOREBAY_API forebay_status forebay_validate(forebay_pool* pool);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_FOREBAY_H_ */
