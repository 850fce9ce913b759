/* A plug-in as it was built for ABI version 1. It includes no header of Forebay's, and must never
 * change: every later release has to load it. Its memory is only addresses, with the high bits that
 * Intel's GPUs set, and it has every size and setting that a plug-in may give. */
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { kOk = 0, kOutOfMemory = 1, kMiB = 1 << 20, kCapacity = 1024 * kMiB };

struct Traits {
  uint64_t min_chunk, max_chunk, padding, initial_chunk, later_chunk;
  uint32_t features;
};

struct Properties {
  char name[256], driver_version[64], runtime_version[64];
  int64_t numbers[22];
};

struct Table {
  uint32_t abi_version;
  const char* name;
  int (*allocate)(int, int, size_t, void**);
  int (*free)(int, int, void*, size_t);
  int (*memory_info)(int, size_t*, size_t*);
  const char* (*last_error)(void);
  int (*start)(int*);
  int (*get_traits)(int, struct Traits*);
  int (*get_properties)(int, struct Properties*);
  void (*streams_and_copies[14])(void);
  int (*set_bank_size)(int, int, int*);
  int (*set_cache_preference)(int, void*, int, int*);
};

static atomic_size_t used[2];
static atomic_uintptr_t next = 0xffffd55600000000;

static int Allocate(int device, int kind, size_t bytes, void** pointer) {
  if (kind != 0 || bytes > kCapacity - used[device]) return kOutOfMemory;
  used[device] += bytes;
  *pointer = (void*)atomic_fetch_add(&next, (bytes + 511) / 512 * 512);
  return kOk;
}

static int Free(int device, int kind, void* pointer, size_t bytes) {
  (void)kind, (void)pointer;
  used[device] -= bytes;
  return kOk;
}

static int MemoryInfo(int device, size_t* free_bytes, size_t* total_bytes) {
  *total_bytes = kCapacity;
  *free_bytes = kCapacity - used[device];
  return kOk;
}

static const char* LastError(void) { return "the old card is full"; }

static int Start(int* count) {
  *count = 2;
  return kOk;
}

static int GetTraits(int device, struct Traits* traits) {
  (void)device;
  *traits = (struct Traits){512, 64L * kMiB, 32, 7L * kMiB, 3L * kMiB, 0};
  return kOk;
}

static int GetProperties(int device, struct Properties* properties) {
  (void)device;
  memset(properties->name, 'x', sizeof properties->name);
  properties->numbers[9] = 16; /* the warp size */
  properties->numbers[21] = 0; /* it does not share the host's memory */
  return kOk;
}

static int SetBankSize(int device, int size, int* ignored) {
  (void)device, (void)size;
  *ignored = 0;
  return kOk;
}

static int SetCachePreference(int device, void* kernel, int preference, int* ignored) {
  (void)device, (void)kernel, (void)preference;
  *ignored = 1;
  return kOk;
}

/* NOLINTNEXTLINE(misc-use-internal-linkage): the loader looks it up */
__attribute__((visibility("default"))) const struct Table* forebay_plugin_entry(void) {
  static const struct Table kTable = {
      1,     "old",     Allocate,      Free, MemoryInfo,  LastError,
      Start, GetTraits, GetProperties, {0},  SetBankSize, SetCachePreference};
  return &kTable;
}
