// Preloaded to count what a process takes from the heap, or maps for itself.
#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdlib>

namespace {

std::atomic<uint64_t> allocations{0};

void* Counted(void* pointer) {
  ++allocations;
  return pointer;
}

}  // namespace

#pragma GCC visibility push(default)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-*): the names are glibc's.
extern "C" {

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* pointer, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

uint64_t forebay_bench_heap_allocations() { return allocations; }

void* malloc(size_t bytes) noexcept { return Counted(__libc_malloc(bytes)); }

void* calloc(size_t count, size_t bytes) noexcept { return Counted(__libc_calloc(count, bytes)); }

void* realloc(void* pointer, size_t bytes) noexcept {
  return Counted(__libc_realloc(pointer, bytes));
}

void* memalign(size_t alignment, size_t bytes) noexcept {
  return Counted(__libc_memalign(alignment, bytes));
}

void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }

int posix_memalign(void** pointer, size_t alignment, size_t bytes) noexcept {
  *pointer = memalign(alignment, bytes);
  return *pointer ? 0 : ENOMEM;
}

void* mmap(void* address, size_t bytes, int protection, int flags, int file,
           off_t offset) noexcept {
  return Counted(
      reinterpret_cast<void*>(syscall(SYS_mmap, address, bytes, protection, flags, file, offset)));
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier,readability-*)
#pragma GCC visibility pop
