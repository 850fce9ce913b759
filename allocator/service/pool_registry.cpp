#include "allocator/service/pool_registry.h"

#include "allocator/service/job_pools.h"
#include "allocator/service/paged_blocks.h"
#include "device/cuda/other_libraries.h"
#include "stats/totals.h"

namespace forebay {

PoolRegistry::PoolRegistry(Captures& captures, SharedGpu& gpu, DevicePools pools,
                           DeviceOptions& options, const DriverRoom& driver_room,
                           StreamRegistry& streams, PeerAccess& peers)
    : captures_(captures),
      device_(captures.device()),
      gpu_(gpu),
      pools_(pools),
      options_(options),
      driver_room_(driver_room),
      streams_(streams),
      peers_(peers) {}

absl::StatusOr<ServedPool*> PoolRegistry::DefaultPool(forebay_memory_kind kind) {
  constexpr std::array kNames = {"default", "pinned", "managed"};
  FOREBAY_ASSIGN_OR_RETURN(MemorySource* const source, Upstream::SourceOf(device_, kind));
  std::atomic<ServedPool*>& default_pool = kinds_[kind].default_pool;
  if (ServedPool* served = default_pool) return served;
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, MemoryOf(*source));
  if (kind == FOREBAY_DEVICE_MEMORY) device_.TryOutCapabilities();
  const LockGuard lock(service_mutex);
  if (default_pool != nullptr) return default_pool;

  forebay_pool_spec spec{};
  spec.name = kNames[kind];
  spec.kind = kind;
  FOREBAY_ASSIGN_OR_RETURN(const Options own, options_.Current());
  const Options options = kind == FOREBAY_DEVICE_MEMORY ? own : WithDebugOf(own, {}, false);
  FOREBAY_ASSIGN_OR_RETURN(Settings settings, options_.Resolve(options, memory.total, spec));
  FOREBAY_RETURN_IF_ERROR(Observers::Record(own));
  options_.Fix(own);
  kinds_[kind].budget.emplace(settings, gpu_.Start(kind, settings.limit));
  settings.is_default = true;
  settings.limit = kNoLimit;  // it is the GPU's, and may change
  default_pool = Add(spec, settings, memory).get();
  if (kind == FOREBAY_DEVICE_MEMORY) {
    const UnlockGuard unlocked(service_mutex);
    gpu_.job().Start(own, std::make_unique<JobPools>(device_, pools_, memory.total));
  }
  return default_pool;
}

// This may be the call that makes the device's context, which takes memory too.
absl::StatusOr<MemoryInfo> PoolRegistry::MemoryOf(MemorySource& source) const {
  absl::StatusOr<MemoryInfo> memory;
  const auto ask = [&] {
    memory = source.Memory();
    return CodeOf(memory.status()) != FOREBAY_OUT_OF_MEMORY;
  };
  if (!ask()) driver_room_.Make(/*bytes=*/0, ask);
  return memory;
}

absl::StatusOr<DeviceBudget*> PoolRegistry::Budget(forebay_memory_kind kind) {
  FOREBAY_RETURN_IF_ERROR(DefaultPool(kind).status());
  return &*kinds_[kind].budget;
}

DeviceBudget* PoolRegistry::BudgetIfStarted() {
  Kind& kind = kinds_[FOREBAY_DEVICE_MEMORY];
  return kind.default_pool != nullptr ? &*kind.budget : nullptr;
}

absl::StatusOr<ServedPool*> PoolRegistry::Create(const forebay_pool_spec& spec) {
  FOREBAY_ASSIGN_OR_RETURN(const Options own,
                           ParseOptions(spec.options != nullptr ? spec.options : ""));
  if (own.cooperate || own.jobs_folder) {
    return Error(FOREBAY_BAD_OPTION, "%s is an option of the device, not of one pool",
                 own.cooperate ? "cooperate" : "jobs_folder");
  }
  ServedPool* const parent = FromC(spec.parent);
  if (parent != nullptr) FOREBAY_RETURN_IF_ERROR(CheckParent(*parent, spec));
  Options options;
  {
    const LockGuard lock(service_mutex);
    FOREBAY_ASSIGN_OR_RETURN(const Options of_device, options_.Current());
    options = WithDebugOf(of_device, own, spec.communication != 0);
    if (spec.kind == FOREBAY_DEVICE_MEMORY) options = AmongJobsAs(of_device, options);
  }
  if (parent != nullptr && !options.backing) options.backing = parent->settings().backing;
  if (spec.kind == FOREBAY_DEVICE_MEMORY) device_.TryOutCapabilities();
  FOREBAY_ASSIGN_OR_RETURN(MemorySource* const source, Upstream::SourceOf(device_, spec.kind));
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo whole,
                           HasShares(options) ? source->Memory() : MemoryInfo{});
  FOREBAY_ASSIGN_OR_RETURN(Settings settings, options_.Resolve(options, whole.total, spec));
  FOREBAY_ASSIGN_OR_RETURN(ServedPool* const sibling, DefaultPool(spec.kind));
  if (!own.overflow && settings.backing == BackingKind::kPages && settings.debug.cache) {
    settings.overflow = (parent != nullptr ? parent : sibling)->settings().overflow;
  }
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, sibling->pool().upstream().Memory());
  ReapOrphans().IgnoreError();  // or a program that never trims would collect them
  if (settings.yield_cache) gpu_.job().NoteYieldingPool();
  const LockGuard lock(service_mutex);
  FOREBAY_RETURN_IF_ERROR(Observers::Record(own));
  return Add(spec, settings, memory).get();
}

absl::Status PoolRegistry::CheckParent(ServedPool& parent, const forebay_pool_spec& spec) const {
  if (!pools_.Owns(parent) || parent.kind() != spec.kind || parent.has_parent()) {
    return Error(FOREBAY_INVALID_ARGUMENT,
                 "pool \"%s\" cannot be the parent of \"%s\": it has another device or kind of "
                 "memory, or a parent of its own",
                 parent.name(), spec.name);
  }
  if (!parent.pool().DescribeCondition().is_asleep) return absl::OkStatus();
  return Error(FOREBAY_ASLEEP, "pool \"%s\" is asleep", parent.name());
}

SharedPool PoolRegistry::CreateForOneGraph(const std::string& name, MemoryInfo memory) {
  forebay_pool_spec spec{};
  spec.name = name.c_str();
  const ServedPool& model = *kinds_[FOREBAY_DEVICE_MEMORY].default_pool;
  return Add(spec, ForOneGraph(model.settings()), memory);
}

absl::Status PoolRegistry::Destroy(ServedPool& served) {
  if (served.is_default()) {
    return Error(FOREBAY_INVALID_ARGUMENT, "the default pool is shared, and cannot be destroyed");
  }
  if (served.is_in_scope()) {
    return Error(FOREBAY_IN_USE, "pool \"%s\" is pushed, and not yet popped", served.name());
  }
  FOREBAY_ASSIGN_OR_RETURN(const bool retired, served.outer().Retire());
  if (retired) {
    Remove(served);
    return absl::OkStatus();
  }
  // The owner's functions must not be called after this has returned.
  if (const Upstream& upstream = served.pool().upstream();
      upstream.is_users() || upstream.is_communication()) {
    return Error(FOREBAY_IN_USE, "pool \"%s\" still has graphs, or a capture is going on",
                 served.name());
  }
  const LockGuard lock(service_mutex);
  orphans_.push_back(served.shared_from_this());
  return absl::OkStatus();
}

void PoolRegistry::DestroyAll() {
  for (const SharedPool& served : PoolTable::Get().All()) {
    if (!pools_.Owns(*served)) continue;
    if (!served->pool().abandoned()) served->outer().ReleaseWithheld();
    Remove(*served);
  }
}

forebay_stats PoolRegistry::StatsOfDestroyed(forebay_memory_kind kind) const {
  const LockGuard lock(service_mutex);
  return kinds_[kind].of_destroyed;
}

// A pool that is destroyed meanwhile would count twice, so then the pools are read again.
forebay_stats PoolRegistry::Totals() {
  while (true) {
    const Pools pools = pools_.Own(FOREBAY_DEVICE_MEMORY);
    const forebay_stats of_destroyed = StatsOfDestroyed(FOREBAY_DEVICE_MEMORY);
    if (pools != pools_.Own(FOREBAY_DEVICE_MEMORY)) continue;
    std::vector<forebay_stats> stats;
    for (const SharedPool& each : pools) {
      stats.push_back(each->Stats(PeaksOf::kDevice));
      each->observed().ObserveOverflow();
    }
    const DeviceBudget* const budget = BudgetIfStarted();
    return SumOverPools(stats, of_destroyed, budget != nullptr ? budget->peak() : 0);
  }
}

void PoolRegistry::ResetPeaks(forebay_memory_kind kind) {
  for (const SharedPool& each : pools_.Own(kind)) each->ResetPeaks(PeaksOf::kDevice);
  const LockGuard lock(service_mutex);
  kinds_[kind].budget->ResetPeak();
  ForgetPeaks(kinds_[kind].of_destroyed);
}

Pools PoolRegistry::Orphans() const {
  const LockGuard lock(service_mutex);
  return orphans_;
}

absl::Status PoolRegistry::ReapOrphans() {
  for (const SharedPool& orphan : Orphans()) {
    FOREBAY_ASSIGN_OR_RETURN(const bool retired, orphan->outer().Retire());
    if (retired) Remove(*orphan);
  }
  return absl::OkStatus();
}

SharedPool PoolRegistry::Add(const forebay_pool_spec& spec, const Settings& settings,
                             MemoryInfo memory) {
  auto served = std::make_shared<ServedPool>(handle_.lock(), pools_.id(), captures_,
                                             *kinds_[spec.kind].budget, spec, settings, memory);
  if (settings.debug.check_streams) {
    served->Decorate<StreamCheck>(streams_, settings.debug.abort_on_report);
  }
  streams_.Introduce(served->pool());
  peers_.Introduce(served->pool());
  exit_tasks_.Cover(*served);
  if (IsInCudaPages(served->pool())) cuda::DefaultToNoGraphRegistration();
  PoolTable::Get().Add(served);
  return served;
}

void PoolRegistry::Remove(ServedPool& served) {
  const SharedPool last = served.shared_from_this();  // outlives the lock
  const forebay_stats stats =
      served.pool().abandoned() ? forebay_stats{} : served.Stats(PeaksOf::kDevice);
  const LockGuard lock(service_mutex);
  AddHistory(kinds_[served.kind()].of_destroyed, stats);
  PoolTable::Get().Remove(last);
  std::erase(orphans_, last);
}

}  // namespace forebay
