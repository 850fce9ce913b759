/* The smallest device plug-in: 1 GiB of "device memory" that is really the host's.
 *
 *   cc -shared -fPIC minimal_plugin.c -o libminimal.so
 *   forebay check-device minimal --plugin ./libminimal.so
 */
#include <stdatomic.h>
#include <stdlib.h>

#include "forebay/plugin.h"

enum { kCapacity = 1 << 30, kAlignment = 256 };

static atomic_size_t used;

static forebay_status Allocate(int device, forebay_memory_kind kind, size_t bytes, void** pointer) {
  (void)device, (void)kind;
  size_t before = used;
  do {
    if (bytes > kCapacity - before) return FOREBAY_OUT_OF_MEMORY;
  } while (!atomic_compare_exchange_weak(&used, &before, before + bytes));

  *pointer = aligned_alloc(kAlignment, (bytes + kAlignment - 1) / kAlignment * kAlignment);
  if (*pointer != NULL) return FOREBAY_OK;
  used -= bytes;
  return FOREBAY_OUT_OF_MEMORY;
}

static forebay_status Free(int device, forebay_memory_kind kind, void* pointer, size_t bytes) {
  (void)device, (void)kind;
  free(pointer);
  used -= bytes;
  return FOREBAY_OK;
}

static forebay_status MemoryInfo(int device, size_t* free_bytes, size_t* total_bytes) {
  (void)device;
  *total_bytes = kCapacity;
  *free_bytes = kCapacity - used;
  return FOREBAY_OK;
}

const forebay_plugin* forebay_plugin_entry(void) {
  static const forebay_plugin kPlugin = {.abi_version = FOREBAY_PLUGIN_ABI,
                                         .name = "minimal",
                                         .allocate = Allocate,
                                         .free = Free,
                                         .memory_info = MemoryInfo};
  return &kPlugin;
}
