// new and delete, over malloc and free. The C++ library's own would do, but jemalloc replaces them
// with ones that call neither.
//
// A program may replace any of them in turn, so each calls the one that the standard says. They are
// weak so that no compiler inlines those calls.
//
// The nothrow forms of new are missing, because this library cannot catch. The C++ library's call
// the forms here, and jemalloc's give blocks that free takes.
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace forebay::preload::host {
namespace {

void* FindThrough(const char* library, int flags, const char* name) {
  void* const handle = dlopen(library, RTLD_LAZY | flags);
  return handle != nullptr ? dlsym(handle, name) : nullptr;
}

// A function of the caller's C++ library, which is not in the global scope of a program in C.
template <class Function>
Function* FromCxxLibrary(const void* caller, const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  if (Dl_info module{}; function == nullptr && dladdr(caller, &module) != 0) {
    function = FindThrough(module.dli_fname, RTLD_NOLOAD, name);
  }
  if (function == nullptr) function = FindThrough("libstdc++.so.6", 0, name);
  return reinterpret_cast<Function*>(function);
}

[[gnu::noinline]] void CallNewHandlerOrThrow(const void* caller) {
  auto* const get_handler = FromCxxLibrary<std::new_handler()>(caller, "_ZSt15get_new_handlerv");
  std::new_handler handler = get_handler != nullptr ? get_handler() : nullptr;
  if (handler == nullptr) handler = FromCxxLibrary<void()>(caller, "_ZSt17__throw_bad_allocv");
  if (handler == nullptr) std::abort();  // as new itself does where nothing can be thrown
  handler();
}

template <class Attempt>
void* InsistOn(const void* caller, Attempt attempt) {
  while (true) {
    if (void* const block = attempt()) return block;
    CallNewHandlerOrThrow(caller);
  }
}

}  // namespace
}  // namespace forebay::preload::host

#define FOREBAY_REPLACEABLE [[gnu::weak, gnu::visibility("default")]]

using forebay::preload::host::InsistOn;
using std::align_val_t;
using std::nothrow_t;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
FOREBAY_REPLACEABLE void* operator new(size_t bytes) {
  return InsistOn(__builtin_return_address(0),
                  [=] { return std::malloc(std::max<size_t>(bytes, 1)); });
}
FOREBAY_REPLACEABLE void* operator new(size_t bytes, align_val_t alignment) {
  return InsistOn(__builtin_return_address(0), [=] {
    void* block = nullptr;
    const size_t boundary = std::max(static_cast<size_t>(alignment), sizeof(void*));
    return posix_memalign(&block, boundary, std::max<size_t>(bytes, 1)) == 0 ? block : nullptr;
  });
}
FOREBAY_REPLACEABLE void* operator new[](size_t bytes) { return operator new(bytes); }
FOREBAY_REPLACEABLE void* operator new[](size_t bytes, align_val_t alignment) {
  return operator new(bytes, alignment);
}

FOREBAY_REPLACEABLE void operator delete(void* block) noexcept { std::free(block); }
FOREBAY_REPLACEABLE void operator delete(void* block, align_val_t) noexcept { std::free(block); }
FOREBAY_REPLACEABLE void operator delete[](void* block) noexcept { operator delete(block); }
FOREBAY_REPLACEABLE void operator delete[](void* block, align_val_t alignment) noexcept {
  operator delete(block, alignment);
}

FOREBAY_REPLACEABLE void operator delete(void* block, size_t) noexcept { operator delete(block); }
FOREBAY_REPLACEABLE void operator delete(void* block, size_t, align_val_t alignment) noexcept {
  operator delete(block, alignment);
}
FOREBAY_REPLACEABLE void operator delete[](void* block, size_t) noexcept {
  operator delete[](block);
}
FOREBAY_REPLACEABLE void operator delete[](void* block, size_t, align_val_t alignment) noexcept {
  operator delete[](block, alignment);
}

FOREBAY_REPLACEABLE void operator delete(void* block, const nothrow_t&) noexcept {
  operator delete(block);
}
FOREBAY_REPLACEABLE void operator delete(void* block, align_val_t alignment,
                                         const nothrow_t&) noexcept {
  operator delete(block, alignment);
}
FOREBAY_REPLACEABLE void operator delete[](void* block, const nothrow_t&) noexcept {
  operator delete[](block);
}
FOREBAY_REPLACEABLE void operator delete[](void* block, align_val_t alignment,
                                           const nothrow_t&) noexcept {
  operator delete[](block, alignment);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
