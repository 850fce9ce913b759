// Letting go of a device's context, before the program resets or destroys it.
#include "allocator/service/observers.h"
#include "allocator/service/service.h"
#include "allocator/sharing/exporter.h"
#include "allocator/sharing/importer.h"

namespace forebay {
namespace {

void ResetPool(ServedPool& served, Tag kept) {
  Pool& pool = served.pool;
  for (const forebay_block& block :
       Observers::any() ? served.LiveBlocks() : std::vector<forebay_block>()) {
    if (!pool.OutlastsReset(block.tag, block.bytes, kept)) Observers::Freed(pool, block);
  }
  if (served.debugger != nullptr) served.debugger->Reset(kept);
  pool.Reset(kept);
  if (Observers::any()) Observers::Resized(pool);
}

}  // namespace

absl::Status ServedDevice::Reset(Tag kept) {
  FOREBAY_RETURN_IF_ERROR(captures_->RequireNone("reset the device"));
  const std::vector<SharedPool> pools = Pools();
  for (const SharedPool& served : pools) {
    if (const Pool::Condition pool = served->pool.DescribeCondition();
        pool.has_checkpoints || pool.asleep) {
      return Error(FOREBAY_IN_USE, "pool \"%s\" %s", served->pool.name(),
                   pool.asleep ? "is asleep" : "still has a checkpoint");
    }
  }
  // A program resets a device to be rid of an error, so from here on none may stop it.
  device_.Synchronize().IgnoreError();
  FinishHandovers();
  Importer::Get().CloseAll(*captures_);
  Exporter::Get().WithdrawAll(*captures_);
  Service::Get().DismissPeer(*this);

  std::unique_lock lock(mutex_);
  streams_.clear();
  const auto peers = std::exchange(peers_, {});
  for (const auto& [capture, served] : for_one_graph_) capture->gone = true;
  lock.unlock();

  for (const SharedPool& served : pools) {
    if (Mappings* mappings = served->supply.mappings()) {
      for (const auto& peer : peers) mappings->Dismiss(*peer);
    }
    ResetPool(*served, kept);
  }
  captures_->DestroyOwnStreams();
  device_.ReleaseContext();
  return absl::OkStatus();
}

void ServedDevice::DismissPeer(ServedDevice& peer) {
  for (const SharedPool& served : Pools()) {
    if (Mappings* mappings = served->supply.mappings()) mappings->Dismiss(peer.device_);
    served->pool.ForgetWorkOf(*peer.captures_);
  }
  const std::lock_guard lock(mutex_);
  std::erase_if(peers_, [&](const auto& each) { return each.get() == &peer.device_; });
}

void Service::DismissPeer(ServedDevice& peer) {
  std::unique_lock lock(mutex_);
  const std::vector devices = devices_;
  lock.unlock();
  for (const auto& device : devices) device->DismissPeer(peer);
}

}  // namespace forebay
