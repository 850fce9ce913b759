// jemalloc's own functions that take a pointer, which may come from malloc, and so be Forebay's.
//
// Some libraries call these wherever they find them defined, so they work over glibc too.
#include <dlfcn.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "preload/host/ledger.h"

namespace forebay::preload::host {
namespace {

// The parts of the `flags` argument that matter here.
constexpr int kLogAlignmentMask = 0x3f;
constexpr int kZeroFlag = 0x40;

// Null without jemalloc.
template <class Function>
Function* JemallocsOwn(Function* /*replacement*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool IsForebays(const void* pointer) { return Ledger::SizeOf(pointer) > 0; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

void dallocx(void* pointer, int flags) {
  static auto* const next = JemallocsOwn(dallocx, "dallocx");
  next != nullptr && !IsForebays(pointer) ? next(pointer, flags) : std::free(pointer);
}

void sdallocx(void* pointer, size_t bytes, int flags) {
  static auto* const next = JemallocsOwn(sdallocx, "sdallocx");
  next != nullptr && !IsForebays(pointer) ? next(pointer, bytes, flags) : std::free(pointer);
}

size_t sallocx(void* pointer, int /*flags*/) { return malloc_usable_size(pointer); }

// It may always decline, by returning the present size.
size_t xallocx(void* pointer, size_t bytes, size_t extra, int flags) {
  static auto* const next = JemallocsOwn(xallocx, "xallocx");
  return next != nullptr && !IsForebays(pointer) ? next(pointer, bytes, extra, flags)
                                                 : malloc_usable_size(pointer);
}

void* rallocx(void* pointer, size_t bytes, int flags) {
  static auto* const next = JemallocsOwn(rallocx, "rallocx");
  if (next != nullptr && !IsForebays(pointer)) return next(pointer, bytes, flags);
  const size_t alignment = size_t{1} << (flags & kLogAlignmentMask);
  void* const moved = memalign(std::max(alignment, alignof(std::max_align_t)), bytes);
  if (moved == nullptr) return nullptr;
  if ((flags & kZeroFlag) != 0) std::memset(moved, 0, malloc_usable_size(moved));
  std::memcpy(moved, pointer, std::min(bytes, malloc_usable_size(pointer)));
  std::free(pointer);
  return moved;
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace forebay::preload::host
