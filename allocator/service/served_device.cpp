#include "allocator/service/served_device.h"

#include <ranges>

#include "allocator/service/dropped_graphs.h"
#include "allocator/sharing/exporter.h"
#include "allocator/sharing/importer.h"

namespace forebay {
namespace {

bool IsDefaultDevicePool(const ServedPool& served) {
  return served.is_default() && served.kind() == FOREBAY_DEVICE_MEMORY;
}

}  // namespace

std::shared_ptr<ServedDevice> ServedDevice::Make(Device& device, std::shared_ptr<void> owner,
                                                 DeviceId id, std::shared_ptr<SharedGpu> gpu) {
  std::shared_ptr<ServedDevice> served(
      new ServedDevice(device, std::move(owner), id, std::move(gpu)));
  served->self_ = served;
  served->registry_.set_device_handle(std::shared_ptr<forebay_device>(served, ToC(served.get())));
  return served;
}

ServedDevice::ServedDevice(Device& device, std::shared_ptr<void> owner, DeviceId id,
                           std::shared_ptr<SharedGpu> gpu)
    : owner_(std::move(owner)), device_(device), gpu_(std::move(gpu)), pools_(id) {}

absl::Status ServedDevice::CheckUsable() const {
  FOREBAY_RETURN_IF_ERROR(Upstream::CheckOutsideUsersFunctions());
  return abandoned_ ? UsedBeforeFork(device_) : absl::OkStatus();
}

// With kFail the default pool reports a capturing stream, which is then sent to a graph pool.
// Asking here first would cost every bare stream a second driver call.
absl::StatusOr<Address> ServedDevice::Allocate(ServedPool& asked, Request request) {
  if (!IsDefaultDevicePool(asked)) return reclaimer_.Allocate(asked, request);
  request.if_capturing = Lanes::IfCapturing::kFail;
  absl::StatusOr<Address> result = reclaimer_.Allocate(asked, request);
  if (CodeOf(result.status()) != FOREBAY_STREAM_CAPTURING) return result;

  FOREBAY_ASSIGN_OR_RETURN(const SharedPool graph_pool, router_.PoolFor(request.stream));
  if (graph_pool == nullptr) return result;
  request.if_capturing = Lanes::IfCapturing::kFindBranch;
  request.alignment = std::max(request.alignment, asked.settings().min_chunk);
  return reclaimer_.Allocate(*graph_pool, request);
}

absl::Status ServedDevice::Trim(ServedPool& served, size_t target) {
  FOREBAY_RETURN_IF_ERROR(served.outer().Trim(target));
  if (!IsDefaultDevicePool(served)) return absl::OkStatus();
  Pools ownerless = registry_.Orphans();
  std::ranges::copy(router_.OwnPools(), std::back_inserter(ownerless));
  AwaitDroppedGraphs(ownerless);
  for (const SharedPool& each : ownerless) FOREBAY_RETURN_IF_ERROR(each->outer().Trim(0));
  return registry_.ReapOrphans();
}

// The default pool comes last, since its trim may destroy pools that have no owner.
absl::Status ServedDevice::TrimAll(size_t target) {
  const Pools pools = pools_.Own(FOREBAY_DEVICE_MEMORY);
  for (const SharedPool& each : pools | std::views::reverse) {
    const size_t in_others = SaturatingSub(each->pool().budget().shared().held(), each->held());
    FOREBAY_RETURN_IF_ERROR(Trim(*each, SaturatingSub(target, in_others)));
  }
  return absl::OkStatus();
}

absl::Status ServedDevice::BeginReset() {
  FOREBAY_RETURN_IF_ERROR(captures_.RequireNone("reset the device"));
  for (const SharedPool& served : pools_.Own()) {
    if (const Pool::Condition pool = served->pool().DescribeCondition();
        pool.has_checkpoints || pool.is_asleep) {
      return Error(FOREBAY_IN_USE, "pool \"%s\" %s", served->name(),
                   pool.is_asleep ? "is asleep" : "still has a checkpoint");
    }
  }
  // A program resets a device to be rid of an error, so from here on none may stop it.
  device_.Synchronize().IgnoreError();
  return absl::OkStatus();
}

void ServedDevice::FinishReset(Tag kept) {
  Importer::Get().CloseAll(captures_);
  Exporter::Get().WithdrawAll(captures_);
  streams_.Clear();
  peers_.DismissAll();
  router_.ForgetGraphs();
  for (const SharedPool& served : pools_.Own()) served->outer().Reset(kept);
  captures_.DestroyOwnStreams();
  device_.ReleaseContext();
}

void ServedDevice::DestroyPools() {
  router_.ForgetPools();
  registry_.DestroyAll();
  peers_.DismissAll();
}

}  // namespace forebay
