/* Another allocator for `forebay stress --allocator`, on the host device: a correct pair of
 * functions, and several replacements for one of them, each with a bug. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

typedef struct Spare {
  struct Spare* next;
  void* block;
  void* stream;
} Spare;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static Spare* spares[64]; /* blocks of 2^index bytes */

static int ClassOf(ssize_t size) {
  int index = 12;
  while (((ssize_t)1 << index) < size) ++index;
  return index;
}

static void* Take(ssize_t size, const void* stream, int from_any_stream) {
  pthread_mutex_lock(&mutex);
  Spare** link = &spares[ClassOf(size)];
  while (*link && !from_any_stream && (*link)->stream != stream) link = &(*link)->next;
  Spare* found = *link;
  if (found) *link = found->next;
  pthread_mutex_unlock(&mutex);

  void* block = found ? found->block
                      : mmap(NULL, (size_t)1 << ClassOf(size), PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  free(found);
  return block == MAP_FAILED ? NULL : block;
}

// NOLINTBEGIN(readability-identifier-naming,misc-use-internal-linkage): dlsym finds them

EXPORT void* good_alloc(ssize_t size, int device, void* stream) {
  (void)device;
  return Take(size, stream, 0);
}

EXPORT void good_free(void* block, ssize_t size, int device, void* stream) {
  (void)device;
  Spare* freed = malloc(sizeof *freed);
  if (!freed) return;
  pthread_mutex_lock(&mutex);
  *freed = (Spare){spares[ClassOf(size)], block, stream};
  spares[ClassOf(size)] = freed;
  pthread_mutex_unlock(&mutex);
}

/* Takes a block that another stream may still be working on. */
EXPORT void* hasty_alloc(ssize_t size, int device, void* stream) {
  (void)device;
  return Take(size, stream, 1);
}

EXPORT void* misaligned_alloc(ssize_t size, int device, void* stream) {
  return (char*)good_alloc(size + 1, device, stream) + 1;
}

EXPORT void* stingy_alloc(ssize_t size, int device, void* stream) {
  return size > 100000 ? NULL : good_alloc(size, device, stream);
}

EXPORT void doubling_free(void* block, ssize_t size, int device, void* stream) {
  good_free(block, size, device, stream);
  good_free(block, size, device, stream);
}

EXPORT void crashing_free(void* block, ssize_t size, int device, void* stream) {
  if (size > 100000) raise(SIGABRT);
  good_free(block, size, device, stream);
}

EXPORT void hanging_free(void* block, ssize_t size, int device, void* stream) {
  if (size > 100000) pause(); /* no signal is ever handled */
  good_free(block, size, device, stream);
}

// NOLINTEND(readability-identifier-naming,misc-use-internal-linkage)
