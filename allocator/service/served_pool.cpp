#include "allocator/service/served_pool.h"

#include "allocator/base/tags.h"

namespace forebay {

absl::Status UsedBeforeFork(const Device& device) {
  return Error(FOREBAY_UNAVAILABLE,
               "%s was in use before this process was forked, so the child can only free its "
               "blocks; start the child with exec, or fork before the first use",
               device.name());
}

ServedPool::ServedPool(std::shared_ptr<forebay_device> device, DeviceId device_id,
                       Captures& captures, DeviceBudget& budget, const forebay_pool_spec& spec,
                       const Settings& settings, MemoryInfo memory)
    : device_(std::move(device)),
      device_id_(device_id),
      parent_(spec.parent != nullptr ? FromC(spec.parent)->shared_from_this() : nullptr),
      annotator_(Debugger::MakeAnnotator(captures.device(), settings)),
      pool_({.spec = spec,
             .settings = settings,
             .memory = memory,
             .watcher = annotator_.get(),
             .has_fast_path = !settings.debug.any(),
             .owner = this},
            captures, budget),
      debugger_(settings.debug.any() ? std::make_unique<Debugger>(pool_, annotator_.get())
                                     : nullptr),
      observed_(debugger_ != nullptr ? static_cast<Resource&>(*debugger_) : pool_, pool_) {
  if (const std::optional<size_t> period = settings.release_after_ms) {
    idle_timer_ =
        new IdleTimer(std::chrono::milliseconds(*period), [this] { pool_.ReleaseIdle(); });
  }
}

absl::Status ServedPool::CheckUsable() const {
  FOREBAY_RETURN_IF_ERROR(Upstream::CheckOutsideUsersFunctions());
  if (!pool_.abandoned()) return absl::OkStatus();
  const Device& device = pool_.captures().device();
  if (!device.traits().survives_fork) return UsedBeforeFork(device);
  return Error(FOREBAY_UNAVAILABLE,
               "the pages of pool \"%s\" are shared with the process that this one was forked "
               "from, so the child can only free its blocks",
               name());
}

forebay_stats ServedPool::Stats(PeaksOf reader) {
  forebay_stats stats = pool_.Stats();
  stats.failed_allocations = failed_allocations_;
  carried_peaks_.AddTo(stats, reader);
  return stats;
}

void ServedPool::ResetPeaks(PeaksOf reader) {
  carried_peaks_.Restart(reader, pool_.Stats());
  pool_.ResetPeaks(/*of_tags_too=*/reader == PeaksOf::kPool);
}

std::vector<Holder> ServedPool::RankHolders() {
  return Tags::Get().Rank(pool_.Inspect(&Inventory::SumTags));
}

void ServedPool::AddCallback(OomCallback callback) {
  const LockGuard lock(service_mutex);
  callbacks_.push_back(callback);
}

bool ServedPool::RemoveCallback(OomCallback callback) {
  const LockGuard lock(service_mutex);
  return std::erase(callbacks_, callback) > 0;
}

std::vector<OomCallback> ServedPool::Callbacks() const {
  const LockGuard lock(service_mutex);
  return callbacks_;
}

// Any other pool is not locked, since the child will not use it.
void ServedPool::BeforeFork() {
  if (SurvivesFork()) outer().BeforeFork();
}

void ServedPool::AfterFork(bool in_child) {
  if (SurvivesFork()) {
    outer().AfterFork(in_child);
  } else if (in_child) {
    pool_.Abandon();
  }
  if (in_child) idle_timer_ = nullptr;  // its thread is gone, and cannot be joined
}

// Parent and child would share mapped memory, and both hand it out.
bool ServedPool::SurvivesFork() {
  return pool_.captures().device().traits().survives_fork && pool_.upstream().mappings() == nullptr;
}

}  // namespace forebay
