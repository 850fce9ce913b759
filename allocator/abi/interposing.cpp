// Standing in for a driver's own allocator.
#include "forebay/interposing.h"

#include "allocator/abi/boundary.h"
#include "allocator/abi/observing.h"
#include "allocator/abi/scopes.h"
#include "allocator/cache/fast_path.h"
#include "allocator/service/extents.h"
#include "allocator/service/pointers.h"

namespace forebay {
namespace {

[[gnu::noinline]] forebay_status FindBlockInGeneral(const void* pointer,
                                                    forebay_block* block) noexcept {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(block);
    return pointers::FindBlock(ToAddress(pointer), *block).status();
  });
}

}  // namespace
}  // namespace forebay

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

forebay_status forebay_suggest_options(forebay_device* device, const char* options) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(options);
    return served.options().Suggest(options);
  });
}

forebay_status forebay_get_idle_stream(forebay_device* device, forebay_stream* stream) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(stream);
    FOREBAY_ASSIGN_OR_RETURN(*stream, served.streams().IdleStream());
    return absl::OkStatus();
  });
}

forebay_status forebay_find_block(const void* pointer, forebay_block* block) {
  if (block != nullptr && pointers::TryDescribe(ToAddress(pointer), *block) != nullptr)
    return FOREBAY_OK;
  return FindBlockInGeneral(pointer, block);
}

int forebay_seems_on_stream(const void* pointer, forebay_stream stream) {
  const AddressMap::Entry entry = AddressMap::Find(ToAddress(pointer));
  return !entry.empty() && LaneOf(entry).IsOpenTo(stream) ? 1 : 0;
}

forebay_status forebay_find_extent(const void* pointer, forebay_extent* extent) {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(extent);
    FOREBAY_ASSIGN_OR_RETURN(const extents::Extent found, extents::Find(ToAddress(pointer)));
    *extent = {ToPointer(found.range.begin), found.range.size(), found.served->device(),
               ToC(found.served), ToPointer(found.allocation.value_or(Range{}).begin)};
    return absl::OkStatus();
  });
}

forebay_status forebay_export_extent(const void* pointer, forebay_share_handle* handle) {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(handle);
    FOREBAY_ASSIGN_OR_RETURN(*handle, extents::Export(ToAddress(pointer)));
    return absl::OkStatus();
  });
}

forebay_status forebay_identify_extent(const void* pointer, uint64_t* id) {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(id);
    FOREBAY_ASSIGN_OR_RETURN(*id, extents::IdOf(ToAddress(pointer)));
    return absl::OkStatus();
  });
}

int forebay_thread_may_hold_lock() { return Inside::now() ? 1 : 0; }

forebay_status forebay_charge(forebay_device* device, uint64_t bytes) {
  if (bypasses_interposer) return FOREBAY_IN_USE;
  return WithDevice(device, [&](ServedDevice& served) {
    absl::Status status = served.limit().Charge(bytes);
    if (CodeOf(status) != FOREBAY_OUT_OF_MEMORY || !Observers::any()) return status;
    const std::string why(status.message());
    return MakeError(FOREBAY_OUT_OF_MEMORY, why + ObserveFailure(**served.registry().DefaultPool(),
                                                                 {.bytes = bytes}, why));
  });
}

forebay_status forebay_refund(forebay_device* device, uint64_t bytes) {
  return WithDevice(device, [&](ServedDevice& served) { return served.limit().Refund(bytes); });
}

forebay_status forebay_correct_memory_info(forebay_device* device, size_t* free_bytes,
                                           size_t* total_bytes) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(free_bytes);
    FOREBAY_REQUIRE(total_bytes);
    FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory,
                             served.limit().AsTheProgramSeesIt({*total_bytes, *free_bytes}));
    *free_bytes = memory.free;
    *total_bytes = memory.total;
    return absl::OkStatus();
  });
}

forebay_status forebay_trim_device(forebay_device* device, uint64_t* bytes) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(bytes);
    FOREBAY_ASSIGN_OR_RETURN(*bytes, served.reclaimer().TrimOwn());
    return absl::OkStatus();
  });
}

forebay_status forebay_expect_capture(forebay_device* device) {
  return WithDevice(device, [](ServedDevice& served) {
    served.router().Expect();
    return absl::OkStatus();
  });
}

forebay_status forebay_stop_expecting_capture(forebay_device* device) {
  return WithDevice(device, [](ServedDevice& served) { return served.captures().StopExpecting(); });
}

forebay_status forebay_rule_out_unexpected_captures(forebay_device* device) {
  return WithDevice(device, [](ServedDevice& served) {
    served.captures().RuleOutUnforeseen();
    return absl::OkStatus();
  });
}

forebay_status forebay_reset_device(forebay_device* device, forebay_tag kept) {
  return WithDevice(device,
                    [&](ServedDevice& served) { return Service::Get().Reset(served, kept); });
}
