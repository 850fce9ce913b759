// Allocating and freeing. Each entry point tries the fast path and otherwise tail-calls the general
// one, so that the common case needs no stack frame.
#include "allocator/abi/boundary.h"
#include "allocator/pool/fast_path.h"
#include "allocator/service/observers.h"

namespace forebay {
namespace {

// One call of forebay_pool_push.
struct Scope {
  SharedPool pool;
  Scope* outer;
};

// The library has few thread-locals, so they fit in the static TLS that a dlopen may still use.
[[gnu::tls_model("initial-exec")]] constinit thread_local Tag current_tag = 0;
[[gnu::tls_model("initial-exec")]] constinit thread_local Scope* innermost_scope = nullptr;

// The pool that serves what this thread asks of `pool`.
forebay_pool* InScope(forebay_pool* pool) {
  const ServedPool* asked = FromC(pool);
  if (asked == nullptr || !asked->is_default) return pool;
  for (const Scope* scope = innermost_scope; scope != nullptr; scope = scope->outer) {
    ServedPool& pushed = *scope->pool;
    if (pushed.device == asked->device && pushed.kind() == asked->kind()) return ToC(&pushed);
  }
  return pool;
}

[[gnu::noinline]] forebay_status AllocateInGeneral(forebay_pool* pool, size_t bytes, Stream stream,
                                                   void** pointer, size_t alignment = 1) noexcept {
  if (pointer != nullptr) *pointer = nullptr;
  return WithPool(pool, [&](ServedPool& served) -> absl::Status {
    FOREBAY_REQUIRE(pointer);
    FOREBAY_ASSIGN_OR_RETURN(
        const Address address,
        served.device->Allocate(served, {bytes, alignment, stream, current_tag}));
    *pointer = ToPointer(address);
    return absl::OkStatus();
  });
}

[[gnu::noinline]] forebay_status AllocateBlock(forebay_pool* pool, size_t bytes, Stream stream,
                                               void** pointer, Lane& lane) noexcept {
  try {
    *pointer = ToPointer(FromC(pool)->pool.TryAllocateBlock(lane, bytes, current_tag));
  } catch (...) {
    *pointer = nullptr;
    return ReportCurrentException();
  }
  return *pointer != nullptr ? FOREBAY_OK : AllocateInGeneral(pool, bytes, stream, pointer);
}

[[gnu::always_inline]] inline forebay_status AllocateFrom(forebay_pool* pool, size_t bytes,
                                                          Stream stream, void** pointer) {
  if (pool != nullptr && pointer != nullptr) [[likely]] {
    const Pool& core = FromC(pool)->pool;
    if (Lane* lane = core.FindLaneQuickly(stream)) [[likely]] {
      if (!core.IsSlotSize(bytes)) return AllocateBlock(pool, bytes, stream, pointer, *lane);
      if (core.TryAllocateSlot(*lane, bytes, current_tag, *pointer)) return FOREBAY_OK;
    }
  }
  return AllocateInGeneral(pool, bytes, stream, pointer);
}

[[gnu::noinline]] forebay_status AllocateInScope(forebay_pool* pool, size_t bytes, Stream stream,
                                                 void** pointer) {
  return AllocateFrom(InScope(pool), bytes, stream, pointer);
}

[[gnu::always_inline]] inline forebay_status AllocateAligned(forebay_pool* pool, size_t bytes,
                                                             size_t alignment, Stream stream,
                                                             void** pointer) {
  // std::has_single_bit would be a call on x86-64.
  if (pool != nullptr && (alignment & (alignment - 1)) == 0 &&
      alignment - 1 < FromC(pool)->pool.settings().min_chunk) {
    return AllocateFrom(pool, bytes, stream, pointer);
  }
  return AllocateInGeneral(pool, bytes, stream, pointer, alignment);
}

[[gnu::noinline]] forebay_status AllocateObserved(forebay_pool* pool, size_t bytes,
                                                  size_t alignment, Stream stream, void** pointer) {
  if (innermost_scope != nullptr) pool = InScope(pool);
  const forebay_status status = AllocateAligned(pool, bytes, alignment, stream, pointer);
  if (status == FOREBAY_OK && bytes > 0) {
    Observers::Allocated(FromC(pool)->pool, {*pointer, bytes, current_tag}, stream);
  } else if (status == FOREBAY_OUT_OF_MEMORY) {
    Observers::Failed(FromC(pool)->pool, {bytes, alignment, stream, current_tag},
                      forebay_last_error());
  }
  return status;
}

[[gnu::noinline]] forebay_status FreeInGeneral(void* pointer, LiveStream stream) noexcept {
  if (pointer == nullptr) return FOREBAY_OK;
  return Guard([&] { return Service::Get().Free(ToAddress(pointer), stream); });
}

[[gnu::noinline]] forebay_status FreeBlock(void* pointer, Block& block) noexcept {
  try {
    if (Pool::TryFreeBlock(block, ToAddress(pointer))) return FOREBAY_OK;
  } catch (...) {
    return ReportCurrentException();
  }
  return FreeInGeneral(pointer, std::nullopt);
}

[[gnu::always_inline]] inline forebay_status FreeEntry(void* pointer, AddressMap::Entry entry) {
  if (entry.is_slab()) {
    if (Pool::TryFreeSlot(*entry.slab(), ToAddress(pointer))) return FOREBAY_OK;
  } else if (!entry.empty()) {
    return FreeBlock(pointer, *entry.block());
  }
  return FreeInGeneral(pointer, std::nullopt);
}

[[gnu::always_inline]] inline forebay_status FreeOn(void* pointer, Stream stream) {
  const AddressMap::Entry entry = AddressMap::Find(ToAddress(pointer));
  if (!entry.empty() && Pool::LaneOf(entry).IsOpenTo(stream)) return FreeEntry(pointer, entry);
  return FreeInGeneral(pointer, stream);
}

[[gnu::noinline]] forebay_status FreeObserved(void* pointer, LiveStream stream) {
  if (pointer != nullptr) Observers::Freeing(pointer, stream);
  return stream ? FreeOn(pointer, *stream)
                : FreeEntry(pointer, AddressMap::Find(ToAddress(pointer)));
}

[[gnu::noinline]] forebay_status RefuseTag(Tag tag) noexcept {
  return Guard([&] {
    return Error(FOREBAY_INVALID_ARGUMENT, "the tag %d did not come from forebay_find_tag", tag);
  });
}

}  // namespace
}  // namespace forebay

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

forebay_status forebay_allocate(forebay_pool* pool, size_t bytes, forebay_stream stream,
                                void** pointer) {
  if (Observers::any()) [[unlikely]] {
    return AllocateObserved(pool, bytes, 1, stream, pointer);
  }
  if (innermost_scope != nullptr) [[unlikely]] {
    return AllocateInScope(pool, bytes, stream, pointer);
  }
  return AllocateFrom(pool, bytes, stream, pointer);
}

forebay_status forebay_allocate_aligned(forebay_pool* pool, size_t bytes, size_t alignment,
                                        forebay_stream stream, void** pointer) {
  if (Observers::any()) [[unlikely]] {
    return AllocateObserved(pool, bytes, alignment, stream, pointer);
  }
  if (innermost_scope != nullptr) pool = InScope(pool);
  return AllocateAligned(pool, bytes, alignment, stream, pointer);
}

forebay_status forebay_allocate_for(forebay_tag tag, forebay_pool* pool, size_t bytes,
                                    size_t alignment, forebay_stream stream, void** pointer) {
  if (Inside::now() || innermost_scope != nullptr) return FOREBAY_IN_USE;
  if (tag >= Service::tag_count()) return RefuseTag(tag);
  const Tag outer = std::exchange(current_tag, tag);
  const forebay_status status = Observers::any()
                                    ? AllocateObserved(pool, bytes, alignment, stream, pointer)
                                    : AllocateAligned(pool, bytes, alignment, stream, pointer);
  current_tag = outer;
  return status;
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

forebay_status forebay_record_stream(void* pointer, forebay_stream stream) {
  if (pointer == nullptr) return FOREBAY_OK;
  if (Observers::any()) Observers::Used(pointer, stream);
  return Guard([&] { return Service::Get().RecordStream(ToAddress(pointer), stream); });
}

forebay_status forebay_set_tag(forebay_tag tag, forebay_tag* previous) {
  if (tag >= Service::tag_count()) [[unlikely]] {
    return RefuseTag(tag);
  }
  if (previous != nullptr) *previous = current_tag;
  current_tag = tag;
  return FOREBAY_OK;
}

int forebay_thread_is_inside() { return Inside::now() || innermost_scope != nullptr ? 1 : 0; }

forebay_status forebay_pool_push(forebay_pool* pool) {
  return WithPool(pool, [](ServedPool& served) {
    innermost_scope = new Scope{served.shared_from_this(), innermost_scope};
    ++served.scopes;
    return absl::OkStatus();
  });
}

forebay_status forebay_pool_pop(forebay_pool* pool) {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(pool);
    if (innermost_scope == nullptr || innermost_scope->pool.get() != FromC(pool)) {
      return Error(FOREBAY_INVALID_ARGUMENT,
                   "pool \"%s\" is not the one that this thread pushed last",
                   FromC(pool)->pool.name());
    }
    const std::unique_ptr<Scope> ended(std::exchange(innermost_scope, innermost_scope->outer));
    --ended->pool->scopes;
    return absl::OkStatus();
  });
}
