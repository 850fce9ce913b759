// NumPy's allocator interface (NEP 49), over a pool of the CPU's memory.

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "forebay/forebay.h"
#include "python/glue/glue.h"

// The layout of NumPy's PyDataMem_Handler, version 1.
typedef struct {
  char name[127];
  uint8_t version;
  void* context;
  void* (*malloc)(void* context, size_t bytes);
  void* (*calloc)(void* context, size_t count, size_t item_bytes);
  void* (*realloc)(void* context, void* data, size_t bytes);
  void (*free)(void* context, void* data, size_t bytes);
} Handler;

enum {
  // NumPy gives realloc no old size, so a header holds it. A whole cache line keeps data aligned.
  kHeaderBytes = 64,
  // From this size on glibc's zeros always cost nothing until they are touched. Programs rely on
  // it.
  kLazyZeroBytes = 32 << 20,
};

static size_t* HeaderOf(void* data) { return (size_t*)((char*)data - kHeaderBytes); }

static void* Allocate(void* pool, size_t bytes) {
  void* block = NULL;
  if (bytes > SIZE_MAX - kHeaderBytes) return NULL;
  if (forebay_allocate_aligned(pool, kHeaderBytes + bytes, kHeaderBytes, NULL, &block)) return NULL;
  *(size_t*)block = bytes;
  return (char*)block + kHeaderBytes;
}

static void Free(void* pool, void* data, size_t bytes) {
  (void)pool;
  (void)bytes;
  if (data != NULL) forebay_free(HeaderOf(data));
}

// Makes whole pages read as zeros, by giving them to the kernel. Shared pages need MADV_REMOVE,
// which private ones refuse with EINVAL.
static bool DropPages(char* begin, size_t bytes) {
  return madvise(begin, bytes, MADV_REMOVE) == 0 ||
         (errno == EINVAL && madvise(begin, bytes, MADV_DONTNEED) == 0);
}

static void Zero(char* data, size_t bytes) {
  if (bytes >= kLazyZeroBytes) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    const size_t head = -(uintptr_t)data % page;
    const size_t tail = (bytes - head) % page;
    if (DropPages(data + head, bytes - head - tail)) {
      memset(data, 0, head);
      memset(data + bytes - tail, 0, tail);
      return;
    }
  }
  memset(data, 0, bytes);
}

static void* AllocateZeros(void* pool, size_t count, size_t item_bytes) {
  size_t bytes = 0;
  if (__builtin_mul_overflow(count, item_bytes, &bytes)) return NULL;
  void* data = Allocate(pool, bytes);
  if (data != NULL) Zero(data, bytes);
  return data;
}

static void* Reallocate(void* pool, void* data, size_t bytes) {
  void* moved = Allocate(pool, bytes);
  if (moved == NULL || data == NULL) return moved;
  const size_t old_bytes = *HeaderOf(data);
  memcpy(moved, data, bytes < old_bytes ? bytes : old_bytes);
  Free(pool, data, old_bytes);
  return moved;
}

PyObject* forebay_python_numpy_capsule(forebay_pool* pool) {
  static Handler handler = {"forebay", 1, NULL, Allocate, AllocateZeros, Reallocate, Free};
  handler.context = pool;
  return PyCapsule_New(&handler, "mem_handler", NULL);
}
