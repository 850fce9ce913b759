// Allocating and freeing. Each entry point tries the fast path and otherwise tail-calls the general
// one, so that the common case needs no stack frame.
#include "allocator/abi/boundary.h"
#include "allocator/pool/fast_path.h"

namespace forebay {
namespace {

// The library's only thread-local, so it fits in the static TLS that a dlopen may still use.
[[gnu::tls_model("initial-exec")]] constinit thread_local Tag current_tag = 0;

absl::Status Explained(ServedPool& served, const Request& request, const absl::Status& failure) {
  if (CodeOf(failure) != FOREBAY_OUT_OF_MEMORY) return failure;
  Shortage shortage = served.pool.DescribeShortage(request);
  shortage.holders = Service::Get().RankHolders(served.pool);
  shortage.refusal = std::string(failure.message());
  return MakeError(FOREBAY_OUT_OF_MEMORY, Explain(shortage));
}

[[gnu::noinline]] forebay_status AllocateInGeneral(forebay_pool* pool, size_t bytes, Stream stream,
                                                   void** pointer, size_t alignment = 1) noexcept {
  if (pointer != nullptr) *pointer = nullptr;
  return WithPool(pool, [&](ServedPool& served) -> absl::Status {
    FOREBAY_REQUIRE(pointer);
    const Request request{bytes, alignment, stream, current_tag};
    const absl::StatusOr<Address> address = served.device->Allocate(served, request);
    if (!address.ok()) return Explained(served, request, address.status());
    *pointer = ToPointer(*address);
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

}  // namespace
}  // namespace forebay

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

forebay_status forebay_allocate(forebay_pool* pool, size_t bytes, forebay_stream stream,
                                void** pointer) {
  if (pool != nullptr && pointer != nullptr) [[likely]] {
    const Pool& core = FromC(pool)->pool;
    if (Lane* lane = core.FindLaneQuickly(stream)) [[likely]] {
      if (!core.IsSlotSize(bytes)) return AllocateBlock(pool, bytes, stream, pointer, *lane);
      if (core.TryAllocateSlot(*lane, bytes, current_tag, *pointer)) return FOREBAY_OK;
    }
  }
  return AllocateInGeneral(pool, bytes, stream, pointer);
}

forebay_status forebay_allocate_aligned(forebay_pool* pool, size_t bytes, size_t alignment,
                                        forebay_stream stream, void** pointer) {
  if (pool != nullptr && std::has_single_bit(alignment) &&
      alignment <= FromC(pool)->pool.settings().min_chunk) {
    return forebay_allocate(pool, bytes, stream, pointer);
  }
  return AllocateInGeneral(pool, bytes, stream, pointer, alignment);
}

forebay_status forebay_free(void* pointer) {
  return FreeEntry(pointer, AddressMap::Find(ToAddress(pointer)));
}

forebay_status forebay_free_on(void* pointer, forebay_stream stream) {
  const AddressMap::Entry entry = AddressMap::Find(ToAddress(pointer));
  if (!entry.empty() && Pool::LaneOf(entry).Is(stream)) return FreeEntry(pointer, entry);
  return FreeInGeneral(pointer, stream);
}

forebay_status forebay_record_stream(void* pointer, forebay_stream stream) {
  if (pointer == nullptr) return FOREBAY_OK;
  return Guard([&] { return Service::Get().RecordStream(ToAddress(pointer), stream); });
}

forebay_status forebay_set_tag(forebay_tag tag, forebay_tag* previous) {
  return Guard([&] {
    if (tag >= Service::Get().tag_count()) {
      return Error(FOREBAY_INVALID_ARGUMENT, "the tag %d did not come from forebay_find_tag", tag);
    }
    if (previous != nullptr) *previous = current_tag;
    current_tag = tag;
    return absl::OkStatus();
  });
}
