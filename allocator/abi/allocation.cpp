// Allocating and freeing. Each entry point tries the fast path and otherwise tail-calls the general
// one, so that the common case needs no stack frame.
//
// The fast path needs the stream's lane (lanes/lane.h) to be open, and serves a slot or a block
// (cache/size_classes.h). A scope may first route the request to another pool (abi/scopes.h). The
// general path goes on in ServedDevice::Allocate and pointers::Free.
#include "allocator/abi/boundary.h"
#include "allocator/abi/observing.h"
#include "allocator/abi/scopes.h"
#include "allocator/abi/yield.h"
#include "allocator/base/tags.h"
#include "allocator/cache/fast_path.h"
#include "allocator/service/pointers.h"
#include "forebay/frameworks.h"

namespace forebay {
namespace {

forebay_status AllocateOrYield(forebay_pool* pool, size_t bytes, Stream stream, void** pointer,
                               size_t alignment) noexcept;

[[gnu::noinline]] forebay_status AllocateInGeneral(forebay_pool* pool, size_t bytes, Stream stream,
                                                   void** pointer, size_t alignment = 1) noexcept {
  if (pointer != nullptr) *pointer = nullptr;
  if (Yield::is_pending()) [[unlikely]] {
    return AllocateOrYield(pool, bytes, stream, pointer, alignment);
  }
  return WithPool(pool, [&](ServedPool& served) -> absl::Status {
    FOREBAY_REQUIRE(pointer);
    FOREBAY_ASSIGN_OR_RETURN(
        const Address address,
        DeviceOf(served).Allocate(served, {bytes, alignment, stream, current_tag}));
    *pointer = ToPointer(address);
    return absl::OkStatus();
  });
}

// Null if the credit was not all that stood in the way.
void* AllocateWithCreditMoved(Pool& pool, size_t bytes, Stream stream) {
  Lane* const lane = pool.FindOpenLane(stream);
  if (lane == nullptr) return nullptr;
  const SizeClasses& sizes = pool.sizes();
  fast_path::MoveCreditFor(sizes, *lane, bytes);
  if (!sizes.IsSlot(bytes)) return ToPointer(pool.TryAllocateBlock(*lane, bytes, 1, current_tag));
  void* slot = nullptr;
  return fast_path::TryAllocateSlot(sizes, *lane, bytes, current_tag, slot) ? slot : nullptr;
}

[[gnu::noinline]] forebay_status AllocateOrYield(forebay_pool* pool, size_t bytes, Stream stream,
                                                 void** pointer, size_t alignment) noexcept {
  if (pool != nullptr && pointer != nullptr && alignment == 1) {
    try {
      *pointer = AllocateWithCreditMoved(FromC(pool)->pool(), bytes, stream);
    } catch (...) {
      return ReportCurrentException();
    }
    if (*pointer != nullptr) return FOREBAY_OK;
  }
  Yield::IfPending();
  return AllocateInGeneral(pool, bytes, stream, pointer, alignment);
}

// Without an alignment, the compiler drops all that deals with one.
template <bool kAligned>
[[gnu::noinline]] forebay_status AllocateBlock(forebay_pool* pool, size_t bytes, Stream stream,
                                               void** pointer, Lane& lane,
                                               size_t alignment = 1) noexcept {
  if (!kAligned) alignment = 1;
  try {
    *pointer = ToPointer(FromC(pool)->pool().TryAllocateBlock(lane, bytes, alignment, current_tag));
  } catch (...) {
    *pointer = nullptr;
    return ReportCurrentException();
  }
  return *pointer != nullptr ? FOREBAY_OK
                             : AllocateInGeneral(pool, bytes, stream, pointer, alignment);
}

[[gnu::always_inline]] inline forebay_status AllocateFrom(forebay_pool* pool, size_t bytes,
                                                          Stream stream, void** pointer) {
  if (pool != nullptr && pointer != nullptr) [[likely]] {
    const Pool& core = FromC(pool)->pool();
    if (Lane* lane = core.FindOpenLane(stream)) [[likely]] {
      if (!core.sizes().IsSlot(bytes))
        return AllocateBlock<false>(pool, bytes, stream, pointer, *lane);
      if (fast_path::TryAllocateSlot(core.sizes(), *lane, bytes, current_tag, *pointer))
        return FOREBAY_OK;
    }
  }
  return AllocateInGeneral(pool, bytes, stream, pointer);
}

[[gnu::always_inline]] inline forebay_status AllocateAligned(forebay_pool* pool, size_t bytes,
                                                             size_t alignment, Stream stream,
                                                             void** pointer) {
  // std::has_single_bit would be a call on x86-64.
  if (pool != nullptr && (alignment & (alignment - 1)) == 0) [[likely]] {
    const Pool& core = FromC(pool)->pool();
    if (alignment - 1 < core.settings().min_chunk)
      return AllocateFrom(pool, bytes, stream, pointer);
    if (pointer != nullptr && core.sizes().RoundsToAlignment(bytes, alignment)) {
      if (Lane* lane = core.FindOpenLane(stream)) {
        return AllocateBlock<true>(pool, bytes, stream, pointer, *lane, alignment);
      }
    }
  }
  return AllocateInGeneral(pool, bytes, stream, pointer, alignment);
}

[[gnu::cold]] [[gnu::noinline]] void ObserveFailedAllocation(ServedPool& asked,
                                                             const Request& request) {
  Guard([&] {
    const std::string why = forebay_last_error();
    return MakeError(FOREBAY_OUT_OF_MEMORY, why + ObserveFailure(asked, request, why));
  });
}

[[gnu::noinline]] forebay_status AllocateObserved(forebay_pool* pool, size_t bytes,
                                                  size_t alignment, Stream stream, void** pointer) {
  const forebay_status status = AllocateAligned(pool, bytes, alignment, stream, pointer);
  if (status == FOREBAY_OK && bytes > 0) {
    ObserveAllocation(*FromC(pool), {*pointer, bytes, current_tag}, stream);
  } else if (status == FOREBAY_OUT_OF_MEMORY) {
    ObserveFailedAllocation(*FromC(pool), {bytes, alignment, stream, current_tag});
  }
  return status;
}

[[gnu::always_inline]] inline forebay_status AllocateWithTag(Tag tag, forebay_pool* pool,
                                                             size_t bytes, size_t alignment,
                                                             Stream stream, void** pointer) {
  const Tag outer = std::exchange(current_tag, tag);
  const forebay_status status = Observers::any()
                                    ? AllocateObserved(pool, bytes, alignment, stream, pointer)
                                    : AllocateAligned(pool, bytes, alignment, stream, pointer);
  current_tag = outer;
  return status;
}

[[gnu::noinline]] forebay_status AllocateOnRoute(forebay_pool* pool, size_t bytes, size_t alignment,
                                                 Stream stream, void** pointer) {
  const ScopeStack::Route route = ScopeStack::RouteOf(FromC(pool));
  return AllocateWithTag(route.tag, ToC(route.pool), bytes, alignment, stream, pointer);
}

[[gnu::noinline]] forebay_status AllocateInScope(forebay_pool* pool, size_t bytes, size_t alignment,
                                                 Stream stream, void** pointer) {
  ServedPool* const chosen = ScopeStack::PoolOfLonePush(FromC(pool));
  if (chosen == nullptr || Observers::any()) {
    return AllocateOnRoute(pool, bytes, alignment, stream, pointer);
  }
  return AllocateAligned(ToC(chosen), bytes, alignment, stream, pointer);
}

[[gnu::noinline]] forebay_status FreeInGeneral(void* pointer, LiveStream stream) noexcept {
  if (pointer == nullptr) return FOREBAY_OK;
  Yield::IfPending();
  return Guard([&] { return pointers::Free(ToAddress(pointer), stream); });
}

[[gnu::noinline]] forebay_status FreeBlock(void* pointer, Block& block) noexcept {
  try {
    if (fast_path::TryFreeBlock(block, ToAddress(pointer))) return FOREBAY_OK;
  } catch (...) {
    return ReportCurrentException();
  }
  return FreeInGeneral(pointer, std::nullopt);
}

[[gnu::always_inline]] inline forebay_status FreeEntry(void* pointer, AddressMap::Entry entry) {
  if (entry.is_slab()) {
    if (fast_path::TryFreeSlot(*entry.slab(), ToAddress(pointer))) return FOREBAY_OK;
  } else if (!entry.empty()) {
    return FreeBlock(pointer, *entry.block());
  }
  return FreeInGeneral(pointer, std::nullopt);
}

[[gnu::always_inline]] inline forebay_status FreeOn(void* pointer, Stream stream) {
  const AddressMap::Entry entry = AddressMap::Find(ToAddress(pointer));
  if (!entry.empty() && LaneOf(entry).IsOpenTo(stream)) return FreeEntry(pointer, entry);
  return FreeInGeneral(pointer, stream);
}

[[gnu::noinline]] forebay_status FreeObserved(void* pointer, LiveStream stream) {
  if (pointer != nullptr) ObserveFree(pointer, stream);
  return stream ? FreeOn(pointer, *stream)
                : FreeEntry(pointer, AddressMap::Find(ToAddress(pointer)));
}

}  // namespace
}  // namespace forebay

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

forebay_status forebay_allocate(forebay_pool* pool, size_t bytes, forebay_stream stream,
                                void** pointer) {
  if (!ScopeStack::empty()) [[unlikely]] {
    return AllocateInScope(pool, bytes, 1, stream, pointer);
  }
  if (Observers::any()) [[unlikely]] {
    return AllocateObserved(pool, bytes, 1, stream, pointer);
  }
  return AllocateFrom(pool, bytes, stream, pointer);
}

forebay_status forebay_allocate_aligned(forebay_pool* pool, size_t bytes, size_t alignment,
                                        forebay_stream stream, void** pointer) {
  if (!ScopeStack::empty()) [[unlikely]] {
    return AllocateInScope(pool, bytes, alignment, stream, pointer);
  }
  if (Observers::any()) [[unlikely]] {
    return AllocateObserved(pool, bytes, alignment, stream, pointer);
  }
  return AllocateAligned(pool, bytes, alignment, stream, pointer);
}

forebay_status forebay_allocate_for(forebay_tag tag, forebay_pool* pool, size_t bytes,
                                    size_t alignment, forebay_stream stream, void** pointer) {
  if (ThreadIsInside()) return FOREBAY_IN_USE;
  if (!Tags::Exists(tag)) return RefuseTag(tag);
  return AllocateWithTag(tag, pool, bytes, alignment, stream, pointer);
}

forebay_status forebay_free(void* pointer) {
  if (Observers::any()) [[unlikely]] {
    return FreeObserved(pointer, std::nullopt);
  }
  return FreeEntry(pointer, AddressMap::Find(ToAddress(pointer)));
}

forebay_status forebay_free_on(void* pointer, forebay_stream stream) {
  if (Observers::any()) [[unlikely]] {
    return FreeObserved(pointer, stream);
  }
  return FreeOn(pointer, stream);
}

forebay_status forebay_allocate_yielding(forebay_pool* pool, size_t bytes, size_t alignment,
                                         forebay_stream stream, void** pointer,
                                         void (*yield)(void* context), void* context) {
  const Yield before_waiting(yield, context);
  return forebay_allocate_aligned(pool, bytes, alignment, stream, pointer);
}

forebay_status forebay_free_yielding(void* pointer, const forebay_stream* stream,
                                     void (*yield)(void* context), void* context) {
  const Yield before_waiting(yield, context);
  return stream != nullptr ? forebay_free_on(pointer, *stream) : forebay_free(pointer);
}

forebay_status forebay_record_stream(void* pointer, forebay_stream stream) {
  if (pointer == nullptr) return FOREBAY_OK;
  if (Observers::any()) ObserveUse(pointer, stream);
  return Guard([&] { return pointers::RecordStream(ToAddress(pointer), stream); });
}

forebay_status forebay_set_tag(forebay_tag tag, forebay_tag* previous) {
  if (!Tags::Exists(tag)) [[unlikely]] {
    return RefuseTag(tag);
  }
  if (previous != nullptr) *previous = current_tag;
  current_tag = tag;
  return FOREBAY_OK;
}
