// new and delete, over malloc and free. The C++ library's own would do, but jemalloc replaces them
// with ones that call neither.
//
// A program may replace any of them in turn, so each calls the one that the standard says. They are
// weak so that no compiler inlines those calls.
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <new>

namespace forebay::preload::host {
namespace {

// This library may hold a private copy of the C++ library, which knows no handler of the program's.
std::new_handler ProgramsNewHandler() {
  using Getter = std::new_handler (*)();
  const auto getter = reinterpret_cast<Getter>(dlsym(RTLD_DEFAULT, "_ZSt15get_new_handlerv"));
  return getter != nullptr ? getter() : std::get_new_handler();
}

template <class Attempt>
void* InsistOn(Attempt attempt) {
  while (true) {
    if (void* const block = attempt()) return block;
    const std::new_handler handler = ProgramsNewHandler();
    if (handler == nullptr) throw std::bad_alloc();
    handler();
  }
}

template <class Attempt>
void* NullIfThrown(Attempt attempt) noexcept {
  try {
    return attempt();
  } catch (...) {
    return nullptr;
  }
}

}  // namespace
}  // namespace forebay::preload::host

#define FOREBAY_REPLACEABLE [[gnu::weak, gnu::visibility("default")]]

using forebay::preload::host::InsistOn;
using forebay::preload::host::NullIfThrown;
using std::align_val_t;
using std::nothrow_t;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
FOREBAY_REPLACEABLE void* operator new(size_t bytes) {
  return InsistOn([=] { return std::malloc(std::max<size_t>(bytes, 1)); });
}
FOREBAY_REPLACEABLE void* operator new(size_t bytes, align_val_t alignment) {
  return InsistOn([=] {
    void* block = nullptr;
    const size_t boundary = std::max(static_cast<size_t>(alignment), sizeof(void*));
    return posix_memalign(&block, boundary, std::max<size_t>(bytes, 1)) == 0 ? block : nullptr;
  });
}
FOREBAY_REPLACEABLE void* operator new[](size_t bytes) { return operator new(bytes); }
FOREBAY_REPLACEABLE void* operator new[](size_t bytes, align_val_t alignment) {
  return operator new(bytes, alignment);
}

FOREBAY_REPLACEABLE void* operator new(size_t bytes, const nothrow_t&) noexcept {
  return NullIfThrown([=] { return operator new(bytes); });
}
FOREBAY_REPLACEABLE void* operator new(size_t bytes, align_val_t alignment,
                                       const nothrow_t&) noexcept {
  return NullIfThrown([=] { return operator new(bytes, alignment); });
}
FOREBAY_REPLACEABLE void* operator new[](size_t bytes, const nothrow_t&) noexcept {
  return NullIfThrown([=] { return operator new[](bytes); });
}
FOREBAY_REPLACEABLE void* operator new[](size_t bytes, align_val_t alignment,
                                         const nothrow_t&) noexcept {
  return NullIfThrown([=] { return operator new[](bytes, alignment); });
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
