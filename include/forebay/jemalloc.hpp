// A jemalloc arena that draws its memory from a pool. Header-only; needs C++17 and jemalloc 5,
// linked by the program.
//
//   const forebay::JemallocArena arena(forebay::Pool(gpu, FOREBAY_PINNED_MEMORY));
//   void* message = mallocx(bytes, arena.flags());
//   dallocx(message, arena.flags());
#pragma once

#include <jemalloc/jemalloc.h>

#include <atomic>
#include <cstddef>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <string>
#include <system_error>
#include <utility>

#include "forebay/forebay.hpp"

namespace forebay {  // NOLINT(modernize-concat-nested-namespaces): that needs C++20
inline namespace v1 {

// jemalloc keeps its own records in the arena, so the pool must hold host, pinned or managed
// memory. jemalloc knows no streams: finish the work on an object before freeing it.
//
// Do not make this a thread's own arena ("thread.arena"). Forebay calls malloc under its locks, and
// that would call Forebay.
class JemallocArena : private extent_hooks_t {
 public:
  // Throws as the pool does if that refuses jemalloc's first request, and else std::system_error.
  explicit JemallocArena(Pool pool) : extent_hooks_t{}, pool_(std::move(pool)) {
    // A hook that is left null declines. So pages are never purged, which would unpin them.
    alloc = Allocate;
    dalloc = Deallocate;
    split = Split;
    merge = Merge;

    extent_hooks_t* hooks = this;
    std::size_t size = sizeof index_;
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the value is a pointer
    if (const int error = mallctl("arenas.create", &index_, &size, &hooks, sizeof hooks)) {
      Check(refusal_);
      throw std::system_error(error, std::generic_category(), "jemalloc's arenas.create");
    }
  }

  JemallocArena(const JemallocArena&) = delete;
  JemallocArena& operator=(const JemallocArena&) = delete;

  // Frees every object in the arena, and returns all its memory to the pool.
  ~JemallocArena() {
    const std::string command = "arena." + std::to_string(index_) + ".destroy";
    mallctl(command.c_str(), nullptr, nullptr, nullptr, 0);
  }

  // For mallocx, rallocx and dallocx. A thread's cache would mix this arena's objects with others'.
  int flags() const noexcept { return MALLOCX_ARENA(index_) | MALLOCX_TCACHE_NONE; }

  // For mallctl.
  unsigned index() const noexcept { return index_; }

 private:
  static JemallocArena& Of(extent_hooks_t* hooks) { return *static_cast<JemallocArena*>(hooks); }

  static void* Allocate(extent_hooks_t* hooks, void* at, std::size_t bytes, std::size_t alignment,
                        bool* zero,  // NOLINT(readability-non-const-parameter): jemalloc's type
                        bool* commit, unsigned /*arena*/) noexcept {
    if (at != nullptr) return nullptr;  // a block cannot grow in place
    void* const block = Of(hooks).TakeBlock(bytes, alignment);
    if (block == nullptr) return nullptr;
    if (*zero) std::memset(block, 0, bytes);
    *commit = true;
    return block;
  }

  // Only a whole block can go back. jemalloc keeps a piece that is declined, and uses it again.
  static bool Deallocate(extent_hooks_t* hooks, void* extent, std::size_t bytes, bool /*committed*/,
                         unsigned /*arena*/) noexcept {
    JemallocArena& arena = Of(hooks);
    Blocks::node_type whole;  // freed after the lock
    const std::lock_guard lock(arena.mutex_);
    const auto block = arena.blocks_.find(extent);
    if (block == arena.blocks_.end() || block->second.size() != bytes) return kDeclined;
    whole = arena.blocks_.extract(block);
    return kDone;
  }

  static bool Split(extent_hooks_t*, void*, std::size_t, std::size_t, std::size_t, bool,
                    unsigned) noexcept {
    return kDone;
  }

  // Neighbouring blocks may be separate allocations of the driver's, which no copy may span.
  static bool Merge(extent_hooks_t* hooks, void* /*lower*/, std::size_t, void* upper, std::size_t,
                    bool, unsigned) noexcept {
    JemallocArena& arena = Of(hooks);
    const std::lock_guard lock(arena.mutex_);
    return arena.blocks_.count(upper) > 0 ? kDeclined : kDone;  // NOLINT: `contains` is C++20
  }

  void* TakeBlock(std::size_t bytes, std::size_t alignment) noexcept {
    try {
      Buffer block(pool_, bytes, std::align_val_t{alignment});
      void* const start = block.data();
      const std::lock_guard lock(mutex_);
      blocks_.emplace(start, std::move(block));
      return start;
    } catch (const Error& error) {
      refusal_ = error.status();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): null says it
    }
    return nullptr;
  }

  using Blocks = std::map<void*, Buffer>;
  static constexpr bool kDone = false, kDeclined = true;

  Pool pool_;
  std::mutex mutex_;
  Blocks blocks_;
  std::atomic<forebay_status> refusal_{FOREBAY_OK};
  unsigned index_ = 0;
};

}  // namespace v1
}  // namespace forebay
