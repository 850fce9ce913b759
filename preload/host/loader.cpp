#include "preload/host/loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>

#include "preload/host/next.h"

namespace forebay::preload::host {
namespace {

constinit std::atomic<bool> load_was_tried{false};
constinit std::atomic<const PoolCalls*> loaded_pool{nullptr};

// A dlopen before the C library has started would start it with no environment.
bool CLibraryHasStarted() { return environ != nullptr; }

void Load() {
  const int saved_errno = errno;
  void* const library = dlopen("$ORIGIN/libforebay_interposer_host.so", RTLD_NOW | RTLD_LOCAL);
  if (void* const entry = library ? dlsym(library, "forebay_host_pool_calls") : nullptr) {
    loaded_pool = reinterpret_cast<decltype(&forebay_host_pool_calls)>(entry)();
  } else {
    dlerror();  // the failure is not the program's
  }
  errno = saved_errno;
}

}  // namespace

const PoolCalls* LoadPool() {
  if (!load_was_tried && CLibraryHasStarted() && !load_was_tried.exchange(true)) Load();
  return loaded_pool;
}

const PoolCalls* LoadedPool() { return loaded_pool; }

bool WouldReenterLinker(const void* caller) {
  Dl_info place{};
  return !load_was_tried && dladdr(caller, &place) != 0 &&
         reinterpret_cast<uintptr_t>(place.dli_fbase) == getauxval(AT_BASE);
}

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*body)(void*),
                                                             void* argument) noexcept {
  static constinit Next<decltype(pthread_create)> next("pthread_create");
  if (const PoolCalls* pool = LoadPool()) pool->start();
  return next.Get()(thread, attributes, body, argument);
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace forebay::preload::host
