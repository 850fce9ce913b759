#include "allocator/pool/pool.h"

#include <thread>

#include "allocator/lanes/graph_ordered.h"
#include "allocator/pool/mover.h"
#include "allocator/pool/page_handover.h"
#include "allocator/pool/sleeper.h"
#include "allocator/pool/validator.h"
#include "policies/units.h"

namespace forebay {
namespace {

std::unique_ptr<ReuseRule> ChooseRule(const std::string& name, const Settings& settings) {
  if (settings.kind != FOREBAY_DEVICE_MEMORY) return std::make_unique<HostVisible>();
  if (settings.is_default) return std::make_unique<StreamOrdered>();
  return std::make_unique<GraphOrdered>(name, settings);
}

std::unique_ptr<Backing> ChooseBacking(MemoryDriver& driver, Fit& fit, CoarsePages& coarse,
                                       const Settings& settings, size_t device_bytes) {
  if (settings.backing == BackingKind::kChunks) {
    return std::make_unique<Chunks>(driver, fit, settings);
  }
  return std::make_unique<PagedBacking>(driver, fit, coarse, settings, device_bytes);
}

}  // namespace

// What only a pool of pages has.
struct Pool::PagedParts {
  PagedParts(Pool& pool, PagedBacking& backing)
      : planner(pool.settings_, backing.pages(), pool.lanes_, pool.accounts_, pool.room_),
        recutter(pool.settings_, pool.arena_.fit, backing, pool.coarse_, pool.lanes_,
                 pool.retention_, pool.free_space_, pool.recycler_, pool.exports_, planner),
        mapper(pool.settings_, pool.arena_.fit, pool.driver_, backing, pool.coarse_,
               pool.retention_, pool.accounts_, pool.free_space_, pool.recycler_, pool.room_,
               planner),
        overflow(pool.settings_, pool.arena_.fit, pool.budget_, backing.pages(), pool.free_space_,
                 mapper),
        tally(backing),
        handover(pool.arena_.fit, pool.lanes_, pool.retention_, pool.budget_, pool.driver_, backing,
                 pool.free_space_, pool.slabs_, pool.recycler_),
        sleeper(pool.name_, pool.upstream_, pool.lanes_, pool.budget_, pool.driver_,
                backing.pages(), pool.direct_chunks_, pool.accounts_, pool.exports_, pool.deferred_,
                pool.room_, pool.trimmer_),
        mover(pool.name_, pool.settings_, *pool.upstream_.mappings(), pool.lanes_, pool.budget_,
              pool.driver_, backing.pages(), pool.exports_, pool.deferred_, pool.room_,
              pool.trimmer_) {}

  Planner planner;
  Recutter recutter;
  PageMapper mapper;
  Overflow overflow;
  OverflowTally tally;
  PageHandover handover;
  Sleeper sleeper;
  Mover mover;
};

// The lock, for a call that may change the pool. The call begins with the captures up to date, and
// flushes the calls to the driver that it has queued, unless another thread is there to make them.
class ABSL_SCOPED_LOCKABLE Pool::CallGuard : public PoolGuard {
 public:
  explicit CallGuard(Pool& pool) ABSL_EXCLUSIVE_LOCK_FUNCTION(pool.arena_.lock)
      : PoolGuard(pool.arena_.lock), driver_(pool.driver_) {
    pool.lanes_.ReviewCaptures();
  }
  CallGuard(const CallGuard&) = delete;
  CallGuard& operator=(const CallGuard&) = delete;
  ~CallGuard() ABSL_UNLOCK_FUNCTION() {
    try {
      while (driver_.has_new_calls() && TryLockGrowth()) driver_.FlushNew(*this);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): they stay queued
    }
  }

 private:
  MemoryDriver& driver_;
};

class Pool::SavedCheckpoint final : public Checkpoint {
 public:
  SavedCheckpoint(Pool& pool, Checkpoints::Entries saved) : pool_(pool), saved_(std::move(saved)) {}
  SavedCheckpoint(const SavedCheckpoint&) = delete;
  SavedCheckpoint& operator=(const SavedCheckpoint&) = delete;
  ~SavedCheckpoint() override {
    if (pool_.abandoned()) return;
    const PoolGuard guard(pool_.arena_.lock);
    pool_.checkpoints_.Drop(saved_);
  }

  absl::StatusOr<std::vector<Change>> Restore() override {
    CallGuard call(pool_);
    FOREBAY_RETURN_IF_ERROR(pool_.RequireAwake());
    absl::StatusOr<std::vector<Change>> changes = pool_.checkpoints_.Restore(call, saved_);
    pool_.NoteOverflowChange();
    return changes;
  }

 private:
  Pool& pool_;
  const Checkpoints::Entries saved_;
};

Pool::Pool(PoolConfig config, Captures& captures, DeviceBudget& device_budget)
    : sizes_(config.settings, config.memory.total),
      name_(config.spec.name),
      settings_(std::move(config.settings)),
      has_fast_path_(config.has_fast_path),
      captures_(captures),
      upstream_(captures.device(), config.spec, settings_, config.watcher),
      budget_(settings_, device_budget),
      driver_(upstream_, captures_, budget_, settings_.place),
      arena_(settings_.fit, config.owner),
      events_(captures_, counters_),
      rule_(ChooseRule(name_, settings_)),
      lanes_(arena_, open_lanes_, *rule_, events_,
             /*always_log=*/settings_.release_after_ms.has_value()),
      backing_(ChooseBacking(driver_, arena_.fit, coarse_, settings_, config.memory.total)),
      direct_chunks_(driver_, arena_.fit, settings_),
      retention_(*rule_, captures_, upstream_.is_communication()),
      accounts_(arena_.high_water, lanes_.list()),
      free_space_(settings_, arena_.fit, lanes_, coarse_, retention_),
      slabs_(arena_.fit, lanes_.list(), accounts_),
      users_(arena_, lanes_),
      deferred_(*rule_),
      recycler_(lanes_, *rule_, retention_, free_space_, slabs_, deferred_, coarse_,
                backing_->views(), direct_chunks_),
      free_path_(arena_, lanes_, *rule_, accounts_, users_, exports_, deferred_, recycler_,
                 backing_->views()),
      background_wait_(captures_.device().traits()),
      room_(settings_, captures_.device().traits(), upstream_, budget_, driver_, accounts_),
      healer_(lanes_, retention_, driver_, *backing_, free_space_, deferred_, recycler_, exports_,
              background_wait_),
      trimmer_(settings_, lanes_, retention_, budget_, driver_, *backing_, accounts_, free_space_,
               slabs_, recycler_, exports_, background_wait_, healer_),
      giver_(settings_, upstream_, lanes_, retention_, budget_, driver_, *backing_, accounts_,
             free_space_, slabs_, recycler_, exports_, background_wait_),
      cache_search_(settings_, lanes_, free_space_, slabs_, recycler_, backing_->views()),
      waits_(settings_, lanes_, *rule_, accounts_, free_space_, slabs_, deferred_, recycler_,
             background_wait_, room_, trimmer_),
      direct_grower_(settings_, arena_.fit, direct_chunks_, retention_, accounts_, free_space_,
                     recycler_, room_, trimmer_),
      slow_path_(ChooseRemedies()),
      direct_slow_path_(SlowPath::ForDirectBlocks(cache_search_, room_, waits_, direct_grower_)),
      allocation_path_(settings_, sizes_, arena_.fit, lanes_, retention_, accounts_, free_space_,
                       slabs_, deferred_, recycler_, slow_path_, direct_slow_path_),
      uncached_(driver_, accounts_),
      inventory_(settings_, arena_, *backing_, direct_chunks_),
      statistics_(settings_, counters_, lanes_, budget_, driver_, *backing_, accounts_, free_space_,
                  deferred_, inventory_),
      checkpoints_(name_, arena_.fit, lanes_, retention_, backing_->views(), accounts_, free_space_,
                   slabs_, exports_, deferred_, recycler_, free_path_, inventory_) {}

SlowPath Pool::ChooseRemedies() {
  if (auto* const chunks = dynamic_cast<Chunks*>(backing_.get())) {
    chunk_grower_.emplace(settings_, arena_.fit, *chunks, retention_, accounts_, free_space_,
                          recycler_, room_, trimmer_);
    return SlowPath::ForChunks(cache_search_, room_, waits_, *chunk_grower_);
  }
  paged_ = std::make_unique<PagedParts>(*this, dynamic_cast<PagedBacking&>(*backing_));
  return SlowPath::ForPages(cache_search_, room_, waits_, paged_->recutter, paged_->mapper,
                            paged_->overflow);
}

// A thread that frees a direct block is still in the pool after the block has ceased to be live.
Pool::~Pool() {
  PoolGuard guard(arena_.lock);
  while (guard.are_others_away()) {
    const WaitSection unlocked(guard);
    std::this_thread::yield();
  }
  exports_.EndAll();
  if (budget_.held() + budget_.overflow() > driver_.sleeping_bytes())
    lanes_.WaitForDevices(guard).IgnoreError();
  inventory_.VisitBlocks([](const Block& block) {
    if (block.state == Block::State::kLive) AddressMap::Remove(&block);
    if (block.state == Block::State::kSlab) AddressMap::RemoveSlab(block.range());
  });
}

absl::StatusOr<Address> Pool::Allocate(const Request& request) {
  FOREBAY_RETURN_IF_ERROR(AllocationPath::Check(request));
  if (request.bytes == 0) return 0;
  CallGuard call(*this);
  FOREBAY_ASSIGN_OR_RETURN(Lane* const lane, Admit(request));
  if (has_fast_path_ && rule_->AllowsFastPath() && !captures_.any_foreseen() &&
      !healer_.is_scheduled()) {
    open_lanes_.OpenIfPossible(*lane);
  }
  absl::StatusOr<Address> address = allocation_path_.Allocate(call, *lane, request);
  if (request.may_overflow) {
    healer_.Schedule();  // for pages that were mapped and not used after all
    if (address.ok()) paged_->tally.NoteAllocation(*AddressMap::Find(*address).block());
  }
  if (!address.ok()) return address;
  // While the lock was released, the pool may have fallen asleep or been given a graph.
  if (absl::Status admitted = call.interruptions() > 0 ? Admit(request).status() : absl::OkStatus();
      !admitted.ok()) {
    free_path_.Free(call, *address, std::nullopt)
        .IgnoreError();  // only a stream could make it fail
    NoteOverflowChange();
    return admitted;
  }
  healer_.HealAfterAllocation(call);
  return address;
}

absl::StatusOr<bool> Pool::Free(Address address, LiveStream stream) {
  using enum FreePath::Freed;
  CallGuard call(*this);
  FOREBAY_ASSIGN_OR_RETURN(const FreePath::Freed freed, free_path_.Free(call, address, stream));
  if (freed == kDirectBlock) driver_.FlushNew(call);
  // Giving a pinned or managed chunk back waits for the whole device, so an allocation never does.
  // But this block was freed after just such a wait, and one more costs nothing.
  if (freed == kIdleBlock && upstream_.is_host_visible()) trimmer_.DropOutgrownChunks(call);
  if (freed == kOverflowedBlock) NoteOverflowChange();
  healer_.HealAfterFree(call);
  return freed != kNothing;
}

absl::StatusOr<bool> Pool::RecordStream(Address address, Stream stream) {
  const CallGuard call(*this);
  FOREBAY_ASSIGN_OR_RETURN(Lane* const user, lanes_.Find(stream));
  // Blocks that were recorded earlier may have been freed since, when the stream could not be
  // asked.
  if (user->is_bare()) user->timeline.RecordIfPossible(stream);
  return users_.Add(address, user);
}

absl::StatusOr<bool> Pool::RecordDevice(Address address, const std::shared_ptr<Captures>& device) {
  const CallGuard call(*this);
  return users_.Add(address, &lanes_.OfDevice(device));
}

absl::StatusOr<std::optional<SharedBlock>> Pool::Export(Address address) {
  CallGuard call(*this);
  call.LockGrowth();
  FOREBAY_RETURN_IF_ERROR(RequireAwake());
  if (upstream_.is_host_visible() || upstream_.is_users()) {
    return Error(FOREBAY_UNIMPLEMENTED, "pool \"%s\" cannot export: %s", name_,
                 upstream_.is_host_visible() ? "only device memory can be shared"
                                             : "its memory comes from the caller's functions");
  }
  const std::optional<Allocation> allocation = WithLive(arena_, address, [](Allocation) {});
  if (!allocation) return std::nullopt;
  // An exported page can never move, so a host page would keep both processes slow for good.
  if (paged_ != nullptr && !allocation->Has(Block::kDirect) &&
      paged_->tally.BytesAt(*allocation->block, Residence::kDevice) < allocation->block->size) {
    return Error(FOREBAY_UNIMPLEMENTED,
                 "%#x cannot be exported while it has pages on the host; rebalance, or move pool "
                 "\"%s\" to the device",
                 address, name_);
  }
  users_.Add(address, nullptr);
  SharedBlock shared{.lease = exports_.LeaseOf(address),
                     .bytes = inventory_.FindLive(address)->bytes};
  if (const std::optional<Range> chunk = inventory_.ChunkAt(address);
      chunk && !settings_.maps_chunks) {
    shared.allocation = *chunk;
    shared.offset = address - chunk->begin;
    return shared;
  }
  const DriverSection unlocked(call);
  Mappings::Span span = upstream_.mappings()->Under(At(address, shared.bytes));
  shared.handles = std::move(span.handles);
  shared.offset = address - span.begin;
  return shared;
}

std::optional<Range> Pool::FindGraphRun(Address address) {
  if (!Covers(address)) return std::nullopt;
  CallGuard call(*this);
  return FindGraphRun(call, address);
}

std::optional<Range> Pool::FindGraphRun(PoolGuard& guard, Address address) {
  if (!rule_->is_graph_pool() || upstream_.mappings() == nullptr) return std::nullopt;
  guard.LockGrowth();
  const std::optional<Range> region = inventory_.RegionAt(address);
  if (!region || !RequireAwake().ok()) return std::nullopt;
  const DriverSection unlocked(guard);
  return upstream_.mappings()->RunAround(address, *region);
}

std::optional<Pool::SharedRun> Pool::ExportGraphRun(Range within) {
  CallGuard call(*this);
  const std::optional<Range> run = FindGraphRun(call, within.begin);
  if (!run || run->end < within.end) return std::nullopt;
  SharedBlock shared{.lease = exports_.LeaseOfPages(), .bytes = run->size()};
  retention_.KeepFor(shared.lease);
  const DriverSection unlocked(call);
  shared.handles = upstream_.mappings()->Under(*run).handles;
  return SharedRun{run->begin, std::move(shared)};
}

absl::Status Pool::Trim(size_t target) {
  CallGuard call(*this);
  return trimmer_.Trim(call, target);
}

absl::Status Pool::Sleep(forebay_sleep_mode mode) {
  if (paged_ == nullptr) {
    return Error(FOREBAY_UNIMPLEMENTED, "pool \"%s\" cannot sleep without the pages backing: %s",
                 name_, settings_.backing_reason);
  }
  const LockGuard turn(sleep_mutex_);
  CallGuard call(*this);
  return paged_->sleeper.Sleep(call, mode);
}

absl::Status Pool::Move(Location place) {
  if (paged_ == nullptr) {
    return Error(FOREBAY_UNIMPLEMENTED, "pool \"%s\" cannot move without the pages backing: %s",
                 name_, settings_.backing_reason);
  }
  return WithMover([&](Mover& mover, PoolGuard& guard) { return mover.Move(guard, place); });
}

absl::Status Pool::Rebalance() {
  if (budget_.overflow() == 0) return absl::OkStatus();
  return WithMover([](Mover& mover, PoolGuard& guard) { return mover.Rebalance(guard); });
}

absl::StatusOr<std::unique_ptr<Checkpoint>> Pool::SaveCheckpoint() {
  const CallGuard call(*this);
  return std::make_unique<SavedCheckpoint>(*this, checkpoints_.Save());
}

// A holder of the growth mutex may be making calls that would end the capture.
void Pool::CloseFastPath() {
  CallGuard call(*this);
  call.LockGrowth();
  lanes_.Close();
}

absl::StatusOr<bool> Pool::Retire() {
  CallGuard call(*this);
  const auto in_use = [&](const std::string& by) {
    return Error(FOREBAY_IN_USE, "pool \"%s\" still has %s", name_, by);
  };
  if (const uint64_t blocks = accounts_.CountCalls().live(); blocks > 0) {
    const std::string bytes = FormatSize(accounts_.Current().live);
    return in_use(absl::StrFormat("%d live blocks, of %s", blocks, bytes));
  }
  if (retention_.has_checkpoints()) return in_use("a checkpoint");
  if (HasImporters()) return in_use("memory that another process has imported");
  FOREBAY_RETURN_IF_ERROR(rule_->Retire());
  lanes_.ReviewCaptures();
  if (!lanes_.HoldingGraphs().empty() || captures_.AnyActive()) return false;
  const Retention::Waiver waiver(retention_);
  if (paged_ != nullptr) paged_->sleeper.DiscardContents(call);
  FOREBAY_RETURN_IF_ERROR(trimmer_.Trim(call, 0));
  return !captures_.AnyActive();  // one that began during the trim has stopped that
}

void Pool::Reset(Tag kept) {
  CallGuard call(*this);
  lanes_.WaitForDevices(call).IgnoreError();
  background_wait_.Finish(call);
  call.LockGrowth();
  lanes_.ForgetStreams();

  const Retention::Waiver waiver(retention_);
  for (const auto& [pointer, bytes, tag] : inventory_.LiveBlocks()) {
    if (!OutlastsReset(tag, bytes, kept)) free_path_.FreeWhileIdle(ToAddress(pointer));
  }
  deferred_.ForgetImporters();
  exports_.ForgetImports();
  recycler_.RecycleAllWhileIdle();
  NoteOverflowChange();
  trimmer_.ReleaseComplete(call, 0);

  driver_.DropQueuedFrees();
  events_.DestroySpares();
  lanes_.ForgetWorkOf(call, captures_);
}

void Pool::BeforeFork() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  arena_.lock.BeforeFork();
  for (const auto& lane : lanes_.all()) lane->slabs.lock.lock();
}

void Pool::AfterFork(bool in_child) ABSL_NO_THREAD_SAFETY_ANALYSIS {
  for (const auto& lane : lanes_.all()) lane->slabs.lock.unlock();
  arena_.lock.AfterFork(in_child);
}

void Pool::RegisterStream(Stream stream, uint64_t id) {
  const CallGuard call(*this);
  lanes_.Register(stream, id);
}

void Pool::UnregisterStream(Stream stream, bool usable) {
  const CallGuard call(*this);
  lanes_.Unregister(stream, usable);
}

void Pool::ForgetWorkOf(const Captures& device) {
  CallGuard call(*this);
  background_wait_.Finish(call);
  lanes_.ForgetWorkOf(call, device);
}

absl::Status Pool::WaitForDevices() {
  CallGuard call(*this);
  return lanes_.WaitForDevices(call);
}

bool Pool::WaitForUsers(Address address, LiveStream stream) {
  CallGuard call(*this);
  return free_path_.WaitForUsers(call, address, stream);
}

void Pool::ReleaseIdle() {
  CallGuard call(*this);
  trimmer_.ReleaseIdle(call);
}

size_t Pool::Offer() {
  const PoolGuard guard(arena_.lock);
  return giver_.Offer();
}

Gift Pool::Give(size_t bytes) {
  CallGuard call(*this);
  return giver_.Give(call, bytes);
}

absl::Status Pool::Wake() {
  if (paged_ == nullptr) return absl::OkStatus();
  const LockGuard turn(sleep_mutex_);
  CallGuard call(*this);
  return paged_->sleeper.Wake(call);
}

void Pool::NoteNewLimit() {
  CallGuard call(*this);
  room_.Update(call).IgnoreError();  // the next miss asks again
}

std::vector<Physical> Pool::Surrender(size_t wanted, size_t most) {
  if (paged_ == nullptr) return {};
  CallGuard call(*this);
  return paged_->handover.Surrender(call, wanted, most);
}

absl::Status Pool::Adopt(std::span<const Physical> pages, const Request& request) {
  CallGuard call(*this);
  const absl::StatusOr<Lane*> lane = Admit(request);
  if (!lane.ok()) {
    paged_->handover.Discard(call, pages);
    return lane.status();
  }
  const Zone zone = sizes_.ZoneOf(allocation_path_.ShapeOf(request).size);
  return paged_->handover.Adopt(call, pages, (*lane)->heaps[zone]);
}

absl::StatusOr<Range> Pool::AllocateUncached(Shape shape) {
  CallGuard call(*this);
  return uncached_.Allocate(call, shape);
}

void Pool::FreeUncached(Range memory) {
  CallGuard call(*this);
  uncached_.Free(call, memory);
}

void Pool::DissolveEmptySlabs() {
  const CallGuard call(*this);
  slabs_.Sweep(Slabs::Keep::kNone);
}

bool Pool::TryVisitHoles(Range range, absl::FunctionRef<void(Range, Zone)> visit) {
  if (!arena_.lock.try_lock()) return false;
  const LockGuard lock(arena_.lock, std::adopt_lock);
  free_space_.VisitHoles(range, visit);
  return true;
}

void Pool::PrepareForCapture() {
  const CallGuard call(*this);
  slabs_.Sweep(Slabs::Keep::kOneOfEachClass);
  recycler_.Poll(nullptr);
}

// A capture can wait for nothing, so without the drain it could not reuse what was freed just
// before.
absl::Status Pool::Announce(uint64_t announcement) {
  CallGuard call(*this);
  FOREBAY_RETURN_IF_ERROR(RequireAwake());
  absl::Status drained = recycler_.Drain(call);
  if (!drained.ok() && CodeOf(drained) != FOREBAY_STREAM_CAPTURING) return drained;
  call.LockGrowth();
  FOREBAY_RETURN_IF_ERROR(RequireAwake());
  lanes_.Close();
  return rule_->Announce(announcement);
}

void Pool::Conclude(const std::shared_ptr<Capture>& unseen) {
  const CallGuard call(*this);
  rule_->Conclude(unseen);
}

forebay_stats Pool::Stats() {
  PoolGuard guard(arena_.lock);
  if (healer_.is_scheduled()) lanes_.ReviewCaptures();  // a graph may have let go of its blocks
  healer_.HealThoroughly(guard);
  forebay_stats stats = statistics_.Stats();
  if (paged_ != nullptr) stats.overflowed_allocations = paged_->tally.allocations();
  return stats;
}

std::vector<OverflowTally::Share> Pool::OverflowByTag() {
  const PoolGuard guard(arena_.lock);
  return paged_ != nullptr ? paged_->tally.Shares() : std::vector<OverflowTally::Share>();
}

Pool::Condition Pool::DescribeCondition() {
  const CallGuard call(*this);
  const size_t live = SaturatingSub(accounts_.Current().live, budget_.overflow());
  const size_t free = SaturatingSub(budget_.resident(), live);
  return {.is_asleep = driver_.asleep(),
          .is_graph_pool = rule_->is_graph_pool(),
          .has_checkpoints = retention_.has_checkpoints(),
          .has_importers = HasImporters(),
          .idle_bytes = retention_.keeps_memory() ? 0 : free,
          .graphs = lanes_.HoldingGraphs()};
}

Shortage Pool::DescribeShortage(const Request& request) {
  const MemoryInfo memory = upstream_.Memory().value_or(MemoryInfo{});
  const CallGuard call(*this);
  const Lane* const lane = lanes_.Find(request.stream).value_or(nullptr);
  Shortage shortage = statistics_.DescribeShortage(lane);
  shortage.device = captures_.device().name();
  shortage.pool = name_;
  shortage.could_overflow =
      paged_ != nullptr && settings_.debug.cache && captures_.device().traits().claims_host_pages;
  if (paged_ != nullptr) shortage.in_whole_pages = paged_->mapper.WholePageBytes(lane);
  shortage.memory = memory;
  shortage.from_users_functions = upstream_.is_users();
  shortage.requested = request.bytes;
  shortage.needed = allocation_path_.ShapeOf(request).size;
  return shortage;
}

Pool::GrowthRange Pool::GrowthFor(const Request& request) {
  const CallGuard call(*this);
  const size_t unit = settings_.granularity;
  const size_t size = allocation_path_.ShapeOf(request).size;
  const size_t free = SaturatingSub(budget_.held() + budget_.overflow(), accounts_.Current().live);
  const size_t most = RoundUp(size, unit);
  const Lane* const lane = lanes_.Find(request.stream).value_or(nullptr);
  const bool joins = settings_.views && !sizes_.IsDirect(size);
  const size_t whole = joins ? paged_->mapper.WholePageBytes(lane) : 0;
  // An option may set a step, which the pool takes whole or not at all.
  const size_t sized = budget_.held() == 0 ? settings_.initial_bytes : settings_.realloc_bytes;
  const size_t step = sizes_.IsDirect(size) ? unit : std::max(RoundDown(sized, unit), unit);
  return {size > free ? std::max(size - free, step) : 0, std::max(SaturatingSub(most, whole), step),
          std::max(most, step)};
}

// Pages belong to no context, and plain allocations do.
bool Pool::OutlastsReset(Tag tag, size_t bytes, Tag kept) const {
  return kept != 0 && tag == kept && paged_ != nullptr && !sizes_.IsDirect(sizes_.Rounded(bytes));
}

void Pool::ResetPeaks(bool of_tags_too) {
  CallGuard call(*this);
  call.LockGrowth();
  accounts_.ResetPeak();
  budget_.ResetPeak();
  if (of_tags_too && paged_ != nullptr) paged_->tally.ResetPeaks();
}

absl::Status Pool::Validate() {
  CallGuard call(*this);
  call.LockGrowth();
  const Validator validator(settings_, arena_.fit, lanes_, *backing_, direct_chunks_, accounts_,
                            users_, deferred_, inventory_);
  return validator.Validate(
      budget_.held() + budget_.overflow() - uncached_.bytes() - driver_.queued_bytes(),
      uncached_.bytes());
}

// With the lock held for good and no lane to be found, the fast path declines by itself.
void Pool::Abandon() ABSL_NO_THREAD_SAFETY_ANALYSIS {
  abandoned_ = true;
  arena_.lock.try_lock();
  open_lanes_.Clear();
}

absl::Status Pool::WithMover(absl::FunctionRef<absl::Status(Mover&, PoolGuard&)> move) {
  const LockGuard turn(sleep_mutex_);
  CallGuard call(*this);
  FOREBAY_RETURN_IF_ERROR(RequireAwake());
  absl::Status status = move(paged_->mover, call);
  healer_.Schedule();  // for old host pages that the driver has refused to release
  paged_->tally.Invalidate();
  if (upstream_.mappings()->is_whole()) return status;
  paged_->sleeper.NoteUnmapped(call);
  return Error(FOREBAY_ASLEEP,
               "pool \"%s\" could not be mapped again (%s); wake it to try once more", name_,
               status.message());
}

// Overflowed blocks may have been freed.
void Pool::NoteOverflowChange() {
  healer_.Schedule();
  if (paged_ != nullptr) paged_->tally.Invalidate();
}

absl::Status Pool::RequireAwake() const {
  return paged_ != nullptr ? paged_->sleeper.RequireAwake() : absl::OkStatus();
}

// The lane for a request, unless the pool may not serve it now.
absl::StatusOr<Lane*> Pool::Admit(const Request& request) {
  FOREBAY_RETURN_IF_ERROR(RequireAwake());
  FOREBAY_ASSIGN_OR_RETURN(Lane* const lane, lanes_.Find(request.stream, request.if_capturing));
  FOREBAY_RETURN_IF_ERROR(rule_->Admit(*lane, request.stream));
  return lane;
}

}  // namespace forebay
