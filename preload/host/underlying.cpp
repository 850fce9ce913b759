#include "preload/host/underlying.h"

#include <dlfcn.h>

#include <atomic>
#include <cerrno>

namespace forebay::preload::host {
namespace {

template <class Function>
void BindToNext(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

constinit Underlying Underlying::instance;

void Underlying::NoteLargeFree() {
  constexpr size_t kLargestThatGlibcHeeds = size_t{31} << 20;
  static constinit std::atomic<bool> noted{false};
  if (noted || noted.exchange(true)) return;
  const int saved_errno = errno;
  Get().free(Get().malloc(kLargestThatGlibcHeeds));
  errno = saved_errno;
}

void Underlying::LookUp() {
  looked_up = true;
  Underlying next;
  BindToNext(next.malloc, "malloc");
  BindToNext(next.calloc, "calloc");
  BindToNext(next.free, "free");
  BindToNext(next.realloc, "realloc");
  BindToNext(next.memalign, "memalign");
  BindToNext(next.aligned_alloc, "aligned_alloc");
  BindToNext(next.posix_memalign, "posix_memalign");
  BindToNext(next.usable_size, "malloc_usable_size");
  instance = next;
}

}  // namespace forebay::preload::host
