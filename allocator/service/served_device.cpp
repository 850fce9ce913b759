#include "allocator/service/served_device.h"

#include <cstdlib>

#include "allocator/service/service.h"
#include "policies/units.h"

namespace forebay {
namespace {

constexpr char kDefaultPoolName[] = "default";

// Callbacks that always claim to have freed something must not hang an allocation.
constexpr int kMaxCallbackRounds = 64;

bool IsOutOfMemory(const absl::StatusOr<Address>& result) {
  return CodeOf(result.status()) == FOREBAY_OUT_OF_MEMORY;
}

}  // namespace

ServedPool::ServedPool(std::shared_ptr<ServedDevice> owner, std::string name, Settings settings,
                       MemoryInfo memory)
    : device(std::move(owner)),
      pool(std::move(name), device->device(), std::move(settings), device->budget(), memory) {
  if (const std::optional<size_t> period = pool.settings().release_after_ms) {
    idle_timer = std::make_unique<IdleTimer>(std::chrono::milliseconds(*period),
                                             [this] { pool.ReleaseIdle(); });
  }
}

ServedDevice::ServedDevice(Device& device, std::mutex& mutex)
    : device_(device),
      sim_(dynamic_cast<SimDevice*>(&device)),
      name_(device.name()),
      mutex_(mutex) {}

ServedDevice::~ServedDevice() {
  if (remove_) remove_();
}

absl::Status ServedDevice::CheckUsable() const {
  if (!abandoned_) return absl::OkStatus();
  return Error(FOREBAY_UNAVAILABLE,
               "%s was in use before this process was forked, so the child can only free its "
               "blocks; start the child with exec, or fork before the first use",
               name_);
}

absl::Status ServedDevice::Configure(std::string_view options) {
  const std::lock_guard lock(mutex_);
  if (budget_) {
    return Error(FOREBAY_IN_USE, "%s already has a pool; set its options before the first use",
                 name_);
  }
  FOREBAY_ASSIGN_OR_RETURN(const Options current, CurrentOptions());
  FOREBAY_ASSIGN_OR_RETURN(const Options changed, ParseOptions(options, current));
  FOREBAY_RETURN_IF_ERROR(ResolveHere(changed).status());
  options_ = changed;
  return absl::OkStatus();
}

absl::StatusOr<forebay_config> ServedDevice::DescribeConfig() {
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, device_.Memory());
  const std::lock_guard lock(mutex_);
  FOREBAY_ASSIGN_OR_RETURN(const Options options, CurrentOptions());
  FOREBAY_ASSIGN_OR_RETURN(const Settings settings, ResolveHere(options));
  FOREBAY_ASSIGN_OR_RETURN(const ChunkSizes sizes, SizeChunks(settings, memory.free));
  if (backing_reason_ != settings.backing_reason) backing_reason_ = settings.backing_reason;
  return forebay_config{
      .fit = settings.fit == FitKind::kBuddy ? "buddy" : "best_fit",
      .growth = settings.growth == Growth::kPreallocate ? "preallocate" : "on_demand",
      .backing = settings.backing == BackingKind::kPages ? "pages" : "chunks",
      .backing_reason = backing_reason_.c_str(),
      .available_bytes = sizes.available,
      .initial_bytes = sizes.initial,
      .realloc_bytes = sizes.realloc,
      .min_chunk_bytes = settings.min_chunk,
      .max_chunk_bytes = sizes.max_chunk,
      .padding_bytes = settings.padding,
      .views = settings.views ? 1 : 0};
}

absl::Status ServedDevice::SetLimit(size_t limit) {
  FOREBAY_RETURN_IF_ERROR(DefaultPool().status());
  const size_t previous = budget_->ExchangeLimit(limit);
  absl::Status status;
  for (const auto& served : Pools()) {
    const size_t excess = SaturatingSub(budget_->held(), limit);
    status.Update(served->pool.Trim(SaturatingSub(served->pool.held(), excess)));
  }
  if (const size_t held = budget_->held(); held > limit) {
    status.Update(Error(FOREBAY_IN_USE, "live blocks keep %s on %s, which is above a limit of %s",
                        FormatSize(held), name_, FormatSize(limit)));
  }
  if (!status.ok()) budget_->ExchangeLimit(previous);
  for (const auto& served : Pools()) served->pool.Resurvey();
  return status;
}

absl::Status ServedDevice::RegisterStream(Stream stream) {
  if (stream == nullptr) return absl::OkStatus();
  FOREBAY_ASSIGN_OR_RETURN(const StreamInfo info, device_.InspectStream(stream));
  if (info.capturing) {
    return Error(FOREBAY_STREAM_CAPTURING, "stream %p is capturing a graph", stream);
  }
  if (info.per_thread) {
    return Error(FOREBAY_INVALID_ARGUMENT,
                 "the per-thread stream is another stream on each thread, so it stays bare");
  }
  {
    const std::lock_guard lock(mutex_);
    streams_[stream] = info.id;
  }
  for (const auto& served : Pools()) served->pool.RegisterStream(stream, info.id);
  return absl::OkStatus();
}

bool ServedDevice::UnregisterStream(Stream stream) {
  if (const std::lock_guard lock(mutex_); streams_.erase(stream) == 0) return false;
  for (const auto& served : Pools()) served->pool.UnregisterStream(stream);
  return true;
}

absl::StatusOr<ServedPool*> ServedDevice::DefaultPool() {
  if (ServedPool* served = default_pool_) return served;
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, device_.Memory());
  const std::lock_guard lock(mutex_);
  if (default_pool_ == nullptr) {
    FOREBAY_ASSIGN_OR_RETURN(Options options, CurrentOptions());
    FOREBAY_ASSIGN_OR_RETURN(Settings settings, ResolveHere(options));
    options_ = options;
    budget_.emplace(settings);
    settings.limit = kNoLimit;  // it is the device's, and may change
    default_pool_ = AddPool(kDefaultPoolName, std::move(settings), memory);
  }
  return default_pool_;
}

absl::StatusOr<ServedPool*> ServedDevice::CreatePool(std::string name, std::string_view options) {
  FOREBAY_ASSIGN_OR_RETURN(const Options parsed, ParseOptions(options));
  FOREBAY_ASSIGN_OR_RETURN(Settings settings, ResolveHere(parsed));
  FOREBAY_RETURN_IF_ERROR(DefaultPool().status());
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, device_.Memory());
  const std::lock_guard lock(mutex_);
  return AddPool(std::move(name), std::move(settings), memory);
}

absl::Status ServedDevice::DestroyPool(ServedPool& served) {
  if (&served == default_pool_) {
    return Error(FOREBAY_INVALID_ARGUMENT, "the default pool is shared, and cannot be destroyed");
  }
  if (const forebay_stats stats = served.pool.Stats(); stats.live_blocks > 0) {
    return Error(FOREBAY_IN_USE, "pool \"%s\" still has %d live blocks, of %s", served.pool.name(),
                 stats.live_blocks, FormatSize(stats.live_bytes));
  }
  FOREBAY_RETURN_IF_ERROR(served.pool.Trim(0));
  std::shared_ptr<ServedPool> last;  // outlives the lock
  const std::lock_guard lock(mutex_);
  const auto entry = std::ranges::find(pools_, &served, &std::shared_ptr<ServedPool>::get);
  last = std::move(*entry);
  pools_.erase(entry);
  return absl::OkStatus();
}

void ServedDevice::DropPools() {
  std::vector<std::shared_ptr<ServedPool>> last;  // outlives the lock
  const std::lock_guard lock(mutex_);
  last.swap(pools_);
}

absl::StatusOr<Address> ServedDevice::Allocate(ServedPool& served, const Request& request) {
  absl::StatusOr<Address> result = AllocateWithOthersHelp(served, request);
  for (int round = 0; round < kMaxCallbackRounds && IsOutOfMemory(result); ++round) {
    std::unique_lock lock(mutex_);
    const std::vector<OomCallback> callbacks = served.callbacks;
    lock.unlock();
    bool freed = false;
    for (const auto [function, context] : callbacks) {
      if (function(context, request.bytes) == 0) continue;
      freed = true;
      result = AllocateWithOthersHelp(served, request);
      if (!IsOutOfMemory(result)) break;
    }
    if (!freed) break;
  }
  if (IsOutOfMemory(result)) ++served.failed_allocations;
  return result;
}

void ServedDevice::AddCallback(ServedPool& served, OomCallback callback) {
  const std::lock_guard lock(mutex_);
  served.callbacks.push_back(callback);
}

bool ServedDevice::RemoveCallback(ServedPool& served, OomCallback callback) {
  const std::lock_guard lock(mutex_);
  return std::erase(served.callbacks, callback) > 0;
}

void ServedDevice::AppendPools(std::vector<std::shared_ptr<ServedPool>>& pools) const {
  pools.insert(pools.end(), pools_.begin(), pools_.end());
}

// The pools of other devices are not locked: a thread may hold one for as long as a GPU is busy,
// and the child will not use them.
void ServedDevice::BeforeFork() {
  if (!device_.traits().survives_fork) return;
  for (const auto& served : pools_) served->pool.LockAll();
}

void ServedDevice::AfterFork(bool in_child) {
  const bool survives = device_.traits().survives_fork;
  if (in_child && !survives) abandoned_ = true;
  for (const auto& served : pools_) {
    if (survives) served->pool.UnlockAll();
    if (in_child && !survives) served->pool.Abandon();
    if (in_child) served->idle_timer.release();  // NOLINT: its thread is gone, and cannot be joined
  }
}

absl::StatusOr<Options> ServedDevice::CurrentOptions() const {
  if (options_) return *options_;
  const char* text = std::getenv("FOREBAY_CONF");  // NOLINT(concurrency-mt-unsafe)
  absl::StatusOr<Options> options = ParseOptions(text != nullptr ? text : "");
  if (options.ok()) return options;
  return Error(FOREBAY_BAD_OPTION, "in FOREBAY_CONF: %s", options.status().message());
}

absl::StatusOr<Settings> ServedDevice::ResolveHere(const Options& options) const {
  return Resolve(options, device_.traits(), device_.virtual_memory().status());
}

ServedPool* ServedDevice::AddPool(std::string name, Settings settings, MemoryInfo memory) {
  auto served = std::make_shared<ServedPool>(shared_from_this(), std::move(name),
                                             std::move(settings), memory);
  // Registered after the device's driver started, so it runs before that driver's own handler.
  if (served->idle_timer && !std::exchange(stops_timers_at_exit_, true)) {
    std::atexit(Service::StopIdleTimers);
  }
  for (const auto& [stream, id] : streams_) served->pool.RegisterStream(stream, id);
  return pools_.emplace_back(std::move(served)).get();
}

std::vector<std::shared_ptr<ServedPool>> ServedDevice::Pools() const {
  const std::lock_guard lock(mutex_);
  return pools_;
}

// Whether live blocks alone leave no room. Frameworks probe with such requests, and emptying every
// cache for them would only cost time.
bool ServedDevice::IsHopeless(ServedPool& served, size_t bytes) {
  if (served.pool.Stats().live_bytes + bytes > served.pool.settings().limit) return true;
  for (const auto& each : Pools()) bytes += each->pool.Stats().live_bytes;
  const size_t free = device_.Memory().value_or(MemoryInfo{}).free;
  return bytes > std::min(budget_->limit(), budget_->held() + free);
}

absl::StatusOr<Address> ServedDevice::AllocateWithOthersHelp(ServedPool& served,
                                                             const Request& request) {
  absl::StatusOr<Address> result = served.pool.Allocate(request);
  if (!IsOutOfMemory(result) || IsHopeless(served, request.bytes)) return result;
  // Trimming is slow, so take more than this request needs, but not everything at first.
  for (const size_t wanted : {std::max(2 * request.bytes, 256 * kMiB), kNoLimit}) {
    for (const auto& other : Pools()) {
      if (other.get() == &served) continue;
      const size_t held = other->pool.held();
      FOREBAY_RETURN_IF_ERROR(other->pool.Trim(SaturatingSub(held, wanted)));
      if (other->pool.held() == held) continue;
      result = served.pool.Allocate(request);
      if (!IsOutOfMemory(result)) return result;
    }
  }
  return result;
}

}  // namespace forebay
