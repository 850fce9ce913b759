/* A device plug-in: a shared library that defines forebay_plugin_entry. It needs only the headers,
 * and neither links nor calls Forebay. docs/plugins.md is the guide.
 *
 * Any function may be called from any thread, and by several at once. `device` is an index below
 * the count that `start` gave. A function returns FOREBAY_OK, FOREBAY_OUT_OF_MEMORY, or another
 * status such as FOREBAY_DEVICE_ERROR, and lets no exception out. Calls may come as the process
 * exits, after the plug-in's own static destructors. */
#ifndef FOREBAY_PLUGIN_H_
#define FOREBAY_PLUGIN_H_

#include "forebay/devices.h"
#include "forebay/pools.h"

#ifdef __cplusplus
extern "C" {
#endif

/* It rises whenever a struct that a plug-in sees grows, which is always at the end. Forebay loads
 * every version up to its own. */
#define FOREBAY_PLUGIN_ABI 1

/* It arrives zeroed, and 0 keeps Forebay's default. The user's options override the sizes. */
typedef struct forebay_plugin_traits {
  uint64_t min_chunk;     /* what `allocate` aligns to: a power of two, from 16; by default 256 */
  uint64_t max_chunk;     /* a larger request goes straight to `allocate`, and straight back */
  uint64_t padding;       /* added to each request */
  uint64_t initial_chunk; /* what a pool takes first, where there is room */
  uint64_t later_chunk;   /* and each time after that */
  uint32_t features;      /* FOREBAY_FEATURE_PINNED and FOREBAY_FEATURE_MANAGED, if it has them */
} forebay_plugin_traits;

typedef enum forebay_plugin_direction {
  FOREBAY_TO_DEVICE = 0,
  FOREBAY_TO_HOST = 1,
  FOREBAY_WITHIN_DEVICE = 2
} forebay_plugin_direction;

typedef struct forebay_plugin {
  uint32_t abi_version; /* FOREBAY_PLUGIN_ABI */
  /* A lower-case letter, then up to 30 more, digits or underscores. These are taken: arm, cuda,
   * hip, host, nvidia, sim, sycl and x86. */
  const char* name;

  /* ---- Required ---- */

  /* Forebay adds offsets to the pointer, and never reads through it. No other memory in the process
   * may have the same addresses. `kind` is FOREBAY_DEVICE_MEMORY unless the traits name others. */
  forebay_status (*allocate)(int device, forebay_memory_kind kind, size_t bytes, void** pointer);
  /* Takes a whole allocation, which no work is using. */
  forebay_status (*free)(int device, forebay_memory_kind kind, void* pointer, size_t bytes);
  forebay_status (*memory_info)(int device, size_t* free_bytes, size_t* total_bytes);

  /* ---- Optional, each by itself ---- */

  /* Why this thread's latest call failed. */
  const char* (*last_error)(void);
  /* Called once, before any other, and the place to start a driver. Without it there is one device.
   */
  forebay_status (*start)(int* device_count);
  forebay_status (*get_traits)(int device, forebay_plugin_traits* traits);
  /* They arrive unknown. Set those that you know. */
  forebay_status (*get_properties)(int device, forebay_properties* properties);

  /* ---- Streams: all of these, or none ----
   *
   * A stream runs its work in order, and waits for no other unless told to. NULL is the device's
   * default stream. A handle may be one that the program made itself. With none of these, Forebay
   * takes the device's work to be complete as soon as it has been asked for. */

  forebay_status (*create_stream)(int device, int priority, forebay_stream* stream);
  /* Does not wait. Queued work still runs. */
  forebay_status (*destroy_stream)(int device, forebay_stream stream);
  /* A number that no other stream gets while this one exists, or has work. */
  forebay_status (*stream_id)(int device, forebay_stream stream, uint64_t* id);
  /* Runs the function on the host, after the stream's earlier work and before its later work. */
  forebay_status (*enqueue)(int device, forebay_stream stream, void (*function)(void* context),
                            void* context);
  /* Waits for every stream that any function has been given, destroyed ones included. */
  forebay_status (*synchronize)(int device);

  /* Makes a new event, which completes with the work now queued, with no further call. */
  forebay_status (*record_event)(int device, forebay_stream stream, void** event);
  /* It may be pending, and streams may still be waiting for it. */
  void (*release_event)(int device, void* event);
  forebay_status (*query_event)(int device, void* event, int* complete);
  forebay_status (*synchronize_event)(int device, void* event);
  /* Holds the stream's later work back until the event is complete. The host does not wait. */
  forebay_status (*wait_event)(int device, forebay_stream stream, void* event);

  /* ---- Optional, with streams ---- */

  /* Whether all of its work is complete. It lets freed memory pass to other streams sooner. */
  forebay_status (*query_stream)(int device, forebay_stream stream, int* idle);
  /* Queued, and both or neither. Debug mode and the stress test check a device's bytes by them. */
  forebay_status (*copy)(int device, forebay_plugin_direction direction, void* to, const void* from,
                         size_t bytes, forebay_stream stream);
  forebay_status (*fill)(int device, void* to, uint8_t value, size_t bytes, forebay_stream stream);
  /* The device for the stream's context. For a new context, add one with the next index. */
  forebay_status (*device_of_stream)(forebay_stream stream, int* device);

  /* ---- On-chip memory: both or neither. `ignored` arrives 0. ---- */

  forebay_status (*set_bank_size)(int device, forebay_bank_size size, int* ignored);
  forebay_status (*set_cache_preference)(int device, void* kernel,
                                         forebay_cache_preference preference, int* ignored);
} forebay_plugin;

/* Returns a table that lasts for good. It must start no driver: the process may yet fork. */
FOREBAY_API const forebay_plugin* forebay_plugin_entry(void);

#ifdef __cplusplus
}
#endif

#endif /* FOREBAY_PLUGIN_H_ */
