#include "device/hip/hip_pages.h"

namespace forebay::hip {
namespace {

constexpr unsigned long long kNoFlags = 0;

AllocationProperties PropertiesOn(const Gpu& gpu) {
  return {.location = {.ordinal = gpu.ordinal()}};
}

}  // namespace

absl::StatusOr<size_t> HipPages::SmallestPage(const Gpu& gpu) {
  const AllocationProperties properties = PropertiesOn(gpu);
  size_t page = 0;
  FOREBAY_RETURN_IF_ERROR(gpu.Call(gpu.runtime().hipMemGetAllocationGranularity, &page, &properties,
                                   Granularity::kMinimum));
  return page;
}

absl::StatusOr<Address> HipPages::Reserve(size_t bytes) {
  const size_t padded = bytes + granularity_;
  void* start = nullptr;
  FOREBAY_RETURN_IF_ERROR(gpu_.Call(runtime_.hipMemAddressReserve, &start, padded,
                                    /*alignment=*/size_t{0}, /*hint=*/nullptr, kNoFlags));
  const Address aligned = RoundUp(ToAddress(start), granularity_);
  const std::lock_guard lock(mutex_);
  reservations_[aligned] = At(ToAddress(start), padded);
  return aligned;
}

absl::Status HipPages::Unreserve(Range range) {
  const std::lock_guard lock(mutex_);
  const auto found = reservations_.find(range.begin);
  const Range whole = found != reservations_.end() ? found->second : range;
  FOREBAY_RETURN_IF_ERROR(
      gpu_.Call(runtime_.hipMemAddressFree, ToPointer(whole.begin), whole.size()));
  reservations_.erase(range.begin);
  return absl::OkStatus();
}

absl::StatusOr<VirtualMemory::Handle> HipPages::Create(size_t bytes) {
  const AllocationProperties properties = PropertiesOn(gpu_);
  hipHandle_t handle = nullptr;
  FOREBAY_RETURN_IF_ERROR(gpu_.Call(runtime_.hipMemCreate, &handle, bytes, &properties, kNoFlags));
  return Handle{ToAddress(handle)};
}

absl::Status HipPages::Release(Handle handle) {
  return gpu_.Call(runtime_.hipMemRelease, Native(handle));
}

absl::Status HipPages::Map(Range range, Handle handle) {
  return gpu_.Call(runtime_.hipMemMap, ToPointer(range.begin), range.size(), /*offset=*/size_t{0},
                   Native(handle), kNoFlags);
}

absl::Status HipPages::OpenTo(Range range, const Gpu& user) {
  const AccessDescription access{.location = {.ordinal = user.ordinal()}};
  return gpu_.Call(runtime_.hipMemSetAccess, ToPointer(range.begin), range.size(), &access,
                   /*count=*/size_t{1});
}

absl::Status HipPages::Unmap(Range range) {
  return gpu_.Call(runtime_.hipMemUnmap, ToPointer(range.begin), range.size());
}

}  // namespace forebay::hip
