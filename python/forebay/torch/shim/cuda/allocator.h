// PyTorch's CUDAAllocator, over Forebay.
//
// A member without `override` is missing from some supported release, or has another signature
// there. Every form is defined, and each release calls the one that it declares.
//
// PyTorch's own tests also look at its private layout, which is not imitated: which address a
// request gets, the number and sizes of segments, and their split into a small and a large pool.
// The private calls that allocate at a given address or restore an expandable segment raise errors.
#pragma once

#include <c10/core/impl/GPUTrace.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <ranges>
#include <vector>

#include "blas_workspaces.h"
#include "checkpoint.h"
#include "counters.h"
#include "failures.h"
#include "inherited_scopes.h"
#include "segment_events.h"
#include "sharing.h"
#include "snapshot.h"
#include "uncached.h"
#include "workspace_search.h"

namespace forebay::shim {

class Allocator final : public caching::CUDAAllocator {
 public:
  // `original` still serves what is not about caching: other processes' legacy handles, and
  // allocations while caching is turned off.
  Allocator(Gpus& gpus, caching::CUDAAllocator& original) : gpus_(gpus), original_(original) {
    instance_ = this;
    gpus.set_oom_callback(&Reclaim);
  }

  std::string name() override { return "forebay"; }
  void init(int device_count) override { device_count_ = static_cast<DeviceIndex>(device_count); }
  bool initialized() override { return device_count_ > 0; }

  void enable(bool value) override {
    original_.enable(value);
    enabled_ = value;
  }
  bool isEnabled() const override { return enabled_; }

  // ---- Blocks ----

  c10::DataPtr allocate(size_t bytes) override {
    if (!enabled_) return AllocateUncached(bytes);
    const DeviceIndex device = c10::cuda::current_device();
    const bool is_workspace =
        InheritedScopes::may_be_any() && blas_workspaces_.IsBeingMade(__builtin_return_address(0));
    const Scopes scopes = is_workspace ? Scopes::kIgnored : Scopes::kFollowed;
    const auto serve = [&] {
      return bytes == 0 ? nullptr : AllocateOnCurrentStream(device, bytes, scopes);
    };
    void* block =
        WorkspaceSearch::is_any_going_on() ? WorkspaceSearch::Serve(bytes, serve) : serve();
    return {block, block, &Delete, c10::Device(c10::kCUDA, device)};
  }

  // The search of cuDNN's older API takes its workspace here. It has no smaller one to fall back
  // on (Conv_v7.cpp), so that one may overflow.
  void* raw_alloc(size_t bytes) override {
    WorkspaceSearch::End();
    if (bytes == 0) return nullptr;
    if (!enabled_) return uncached_.Add(AllocateUncached(bytes));
    return AllocateOnCurrentStream(c10::cuda::current_device(), bytes);
  }

  void* raw_alloc_with_stream(size_t bytes, cudaStream_t stream) override {
    if (bytes == 0) return nullptr;
    if (!enabled_) return uncached_.Add(AllocateUncached(bytes));
    const DeviceIndex device = c10::cuda::current_device();
    return Allocate(gpus_.Open(device), device, bytes, stream);
  }

  void raw_delete(void* address) override {
    if (!uncached_.Free(address)) Free(address);
  }

  c10::DeleterFnPtr raw_deleter() const override {
    return enabled_ ? &Delete : original_.raw_deleter();
  }

  // Another deleter means memory that is not ours, or that other processes keep alive.
  void recordStream(const c10::DataPtr& block, AllocatorsStream stream) override {
    if (block.get() == nullptr || block.get_deleter() != &Delete) return;
    gpus_.Record(block.get(), block.device().index(), c10::cuda::CUDAStream(stream));
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    C10_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice,
                                   c10::cuda::getCurrentCUDAStream()));
  }

  void* getBaseAllocation(void* address, size_t* bytes) override {
    const forebay_segment segment = SegmentOf(Live(address));
    if (bytes != nullptr) *bytes = segment.bytes;
    return segment.address;
  }

  // ---- The cache ----

  void emptyCache(MempoolId_t id) override {
    sharing_.CloseDropped();
    CatchUpSegments();  // so that the events with this call's stack are its own
    if (id != kNoPool) {
      pools_.Sweep(id);
    } else {
      EmptyAll();
    }
    CatchUpSegments(history_.Gather(History::When::ALL));
  }

  std::pair<size_t, size_t> getMemoryInfo(DeviceIndex device) { return MemoryInfoOf(device); }

  double getMemoryFraction(DeviceIndex device) override {
    const Gpu* gpu = gpus_.Find(device);
    return std::min(LimitFractionOf(device),
                    gpu != nullptr ? gpu->fraction()
                                   : caching::CUDAAllocatorConfig::per_process_memory_fraction());
  }

  void setMemoryFraction(double fraction, DeviceIndex device) override {
    TORCH_CHECK(fraction >= 0 && fraction <= 1, "invalid fraction: ", fraction,
                ". Please set within [0, 1].");
    gpus_.Open(device).SetFraction(fraction);
  }

  // cuDNN's benchmark tries no plan that needs a larger workspace than this.
  void cacheInfo(DeviceIndex device, size_t* largest) override {
    *largest = std::max(*largest, gpus_.Open(device).room() / kPage * kPage);
    WorkspaceSearch::Offer(enabled_ ? *largest : 0);
  }

  std::vector<caching::StreamSegmentSize> getExpandableSegmentSizes(DeviceIndex) override {
    return {};
  }

  // ---- Statistics ----

  Counters::Stats getDeviceStats(DeviceIndex device) override {
    const Gpu* gpu = FindValid(device);
    return counters_[device].Report(gpu, live_blocks_.TallyOf(device), pools_);
  }

  void resetAccumulatedStats(DeviceIndex device) override {
    getDeviceStats(device);
    live_blocks_.ResetTotals(device);
    counters_[device].ResetTotals(gpus_.Find(device));
  }

  void resetPeakStats(DeviceIndex device) override {
    getDeviceStats(device);
    if (const Gpu* gpu = gpus_.Find(device)) Check(forebay_reset_peaks(gpu->pool()));
    live_blocks_.ResetPeaks(device);
    counters_[device].ResetPeaks();
  }

  // ---- Graphs' pools and MemPools ----

  void createOrIncrefPool(DeviceIndex device, MempoolId_t id, PrivatePool::Source source) {
    pools_.Retain(device, id, std::move(source));
  }
  void createOrIncrefPool(DeviceIndex device, MempoolId_t id, CUDAAllocator* source) {
    pools_.Retain(device, id, PrivatePool::Source(source, [](CUDAAllocator*) {}));
  }
  void releasePool(DeviceIndex device, MempoolId_t id) override { pools_.Release(device, id); }
  int getPoolUseCount(DeviceIndex device, MempoolId_t id) override {
    return pools_.UseCount(device, id);
  }

  void setUseOnOOM(DeviceIndex device, MempoolId_t id) { pools_.Get(device, id)->UseOnOom(); }
  void setUseOnOOM(DeviceIndex device, MempoolId_t id, bool use_on_oom) {
    if (use_on_oom) setUseOnOOM(device, id);
  }
  void setNoSplit(DeviceIndex device, MempoolId_t id) override {
    pools_.Get(device, id)->ForbidSplitting();
  }

  void beginAllocateToPool(DeviceIndex device, MempoolId_t id,
                           PrivatePools::Filter filter) override {
    const InheritedScopes scopes;
    pools_.BeginRoute(device, id, std::move(filter));
  }
  void endAllocateToPool(DeviceIndex device, MempoolId_t id) override {
    pools_.EndRoute(device, id);
    sharing_.CloseDropped();
  }

  bool checkPoolLiveAllocations(DeviceIndex device, MempoolId_t id,
                                const std::unordered_set<void*>& expected) override {
    const std::vector<Block> live = live_blocks_.List(device, id);
    return live.size() == expected.size() &&
           std::ranges::all_of(live, [&](auto& block) { return expected.contains(block.address); });
  }

  std::shared_ptr<caching::AllocatorState> getCheckpointState(DeviceIndex device,
                                                              MempoolId_t id) override {
    forebay_pool* const part = pools_.Get(device, id)->UseOnePart(gpus_.Open(device));
    TORCH_CHECK(part != nullptr, "Forebay cannot checkpoint a MemPool that has no_split");
    return std::make_shared<Checkpoint>(device, id, part, live_blocks_);
  }

  caching::CheckpointDelta setCheckpointPoolState(
      DeviceIndex, std::shared_ptr<caching::AllocatorState> state) override {
    return dynamic_cast<Checkpoint&>(*state).Restore(live_blocks_, &Delete);
  }

  // ---- Other devices and processes ----

  void enablePeerAccess(DeviceIndex user, DeviceIndex owner) override {
    Check(forebay_enable_peer_access(gpus_.Open(owner).device(), gpus_.Open(user).device()));
  }

  // With no peer access, the plain copy fails on mapped pages.
  cudaError_t memcpyAsync(void* to, int to_device, const void* from, int from_device, size_t bytes,
                          cudaStream_t stream, bool has_peer_access) override {
    if (has_peer_access || to_device == from_device) {
      return cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream);
    }
    return cudaMemcpyPeerAsync(to, to_device, from, from_device, bytes, stream);
  }

  caching::ShareableHandle shareIpcHandle(void* address) override {
    const Block block = Live(address);
    return sharing_.Share(address, block.device, gpus_.Open(block.device), SegmentOf(block));
  }

  std::shared_ptr<void> getIpcDevPtr(std::string handle) override {
    if (!Sharing::IsForebays(handle)) return Original().getIpcDevPtr(std::move(handle));
    return sharing_.Import(handle, gpus_.Open(c10::cuda::current_device()));
  }

  // ---- Snapshots and observers ----

  caching::SnapshotInfo snapshot(MempoolId_t id) { return snapshot(id, /*with_history=*/true); }
  caching::SnapshotInfo snapshot(MempoolId_t id, bool with_history) {
    caching::SnapshotInfo snapshot{};
    DescribeSettings<caching::CUDAAllocatorConfig,
                     c10::CachingAllocator::AcceleratorAllocatorConfig>(snapshot.config_metadata,
                                                                        !gpus_.wants_plain());
    CatchUpSegments();
    for (const Gpu* gpu : gpus_.AllOpen()) {
      AppendSegments(snapshot.segments, *gpu, live_blocks_, pools_, id);
    }
    if (with_history) history_.CopyTo(snapshot, device_count_);
    for (const Gpu* gpu : gpus_.AllOpen()) {  // for later snapshots to show
      history_.Record(History::Entry::SNAPSHOT, {nullptr, live_blocks_.AllocatedBytes(gpu->index()),
                                                 nullptr, gpu->index(), id});
    }
    return snapshot;
  }

  void recordHistory(bool enabled, caching::CreateContextFn gather, size_t most_entries,
                     History::When when, bool clear) {
    recordHistory(enabled, gather, most_entries, when, clear, {});
  }
  void recordHistory(bool enabled, caching::CreateContextFn gather, size_t most_entries,
                     History::When when, bool clear,
                     const std::vector<std::string>& skipped_actions) {
    CatchUpSegments();
    for (const Gpu* gpu : gpus_.AllOpen()) segment_events_.Start(*gpu);
    history_.Configure({enabled, gather, most_entries, when, skipped_actions}, clear);
  }
  bool isHistoryEnabled() override { return history_.is_enabled(); }

  void recordAnnotation(const std::vector<std::pair<std::string, std::string>>& pairs) override {
    if (history_.is_watched()) history_.Annotate(c10::cuda::current_device(), pairs);
  }
  void pushCompileContext(std::string& context) override {
    History::compile_contexts.push_back(context);
  }
  void popCompileContext() override {
    if (!History::compile_contexts.empty()) History::compile_contexts.pop_back();
  }

  bool supportsUserMetadata() { return true; }
  void setUserMetadata(const std::string& metadata) override { History::user_metadata = metadata; }
  std::string getUserMetadata() override { return History::user_metadata; }
  void annotateMemory(const void* address, const std::string& metadata) {
    constexpr auto kAnnotate = static_cast<History::Entry::Action>(History::Entry::OOM + 1);
    Block block = Live(address);
    block.context = history_.Gather(History::When::ALL);
    history_.Record(kAnnotate, block, metadata);
  }
  Context getContextForPointer(const void* address) {
    return live_blocks_.Find(address).value_or(Block()).context;
  }

  void attachAllocatorTraceTracker(caching::AllocatorTraceTracker tracker) override {
    history_.Attach(std::move(tracker));
  }

  void attachOutOfMemoryObserver(caching::OutOfMemoryObserver observer) override {
    failures_.Observe(std::move(observer));
  }
  void attachOomRejectionObserver(caching::OutOfMemoryObserver observer) {
    failures_.ObserveRejections(std::move(observer));
  }

 private:
  static void Delete(void* address) { instance_->Free(address); }

  void Free(void* address) {
    if (address == nullptr) return;
    Block block = live_blocks_.Remove(address);
    if (history_.is_watched()) {
      if (Context here = history_.Gather(History::When::ALL)) block.context = std::move(here);
      history_.Record(History::Entry::FREE_REQUESTED, block);
      history_.Record(History::Entry::FREE_COMPLETED, block);
    }
    if (const auto* sanitizer = c10::impl::GPUTrace::get_trace()) {
      (*sanitizer)->trace_gpu_memory_deallocation(c10::kCUDA, reinterpret_cast<uintptr_t>(address));
    }
    sharing_.Forget(address);
    if (auto* meter = gpus_.Find(block.device)->meter()) forebay_meter_subtract(meter, block.asked);
    WarnUnless(forebay_free(address));
    if (c10::memoryProfilingEnabled()) Profile(block, -1);
  }

  // PyTorch calls cudaMalloc, which the interposer would serve from the cache. In a pool's scope it
  // leaves that to the driver.
  c10::DataPtr AllocateUncached(size_t bytes) {
    const DefaultPoolScope scope(gpus_.Open(c10::cuda::current_device()));
    return Original().allocate(bytes);
  }

  void* AllocateOnCurrentStream(DeviceIndex device, size_t bytes,
                                Scopes scopes = Scopes::kFollowed) {
    Gpu& gpu = gpus_.Open(device);
    return Allocate(gpu, device, bytes, gpu.Register(c10::cuda::getCurrentCUDAStream(device)),
                    scopes);
  }

  void* Allocate(Gpu& gpu, DeviceIndex device, size_t bytes, cudaStream_t stream,
                 Scopes scopes = Scopes::kFollowed) {
    static thread_local bool has_context = false;
    if (!std::exchange(has_context, true)) BindContext(device);

    const InheritedScopes inherited;
    std::optional<DefaultPoolScope> outside;
    if (scopes == Scopes::kIgnored) outside.emplace(gpu);
    const PrivatePools::Shared chosen = pools_.Choose(device, stream);
    Block block{nullptr, bytes, stream, device, chosen ? chosen->id() : kNoPool};
    block.asked = gpu.BytesToAskFor(bytes);
    const forebay_status status =
        chosen ? chosen->Allocate(gpu, block, scopes) : AllocateFrom(gpu.TensorPool(), block);
    if (status != FOREBAY_OK) Fail(status, gpu, block);

    if (history_.is_watched()) {
      block.context = history_.Gather(History::When::STATE);
      if (history_.is_enabled()) segment_events_.CatchUpFor(gpu, block);
      history_.Record(History::Entry::ALLOC, block);
    }
    live_blocks_.Add(block);
    if (gpu.meter() != nullptr) forebay_meter_add(gpu.meter(), block.asked);
    if (const auto* sanitizer = c10::impl::GPUTrace::get_trace()) {
      (*sanitizer)
          ->trace_gpu_memory_allocation(c10::kCUDA, reinterpret_cast<uintptr_t>(block.address));
    }
    if (c10::memoryProfilingEnabled()) Profile(block, +1);
    return block.address;
  }

  void EmptyAll() {
    std::vector<std::pair<const Gpu*, uint64_t>> waits_before;
    for (const Gpu* gpu : gpus_.AllOpen()) {
      getDeviceStats(gpu->index());  // or what comes and goes between two reports is in neither
      waits_before.emplace_back(gpu, gpu->totals().host_waits);
    }
    pools_.Sweep();
    for (const auto& [gpu, waits] : waits_before) {
      CheckTrim(forebay_trim_pools(gpu->device(), 0));
      counters_[gpu->index()].CountEmptying(gpu->totals().host_waits - waits);
    }
  }

  void CatchUpSegments(const Context& context = nullptr) {
    if (!history_.is_enabled()) return;
    for (const Gpu* gpu : gpus_.AllOpen()) segment_events_.CatchUp(*gpu, nullptr, context);
  }

  // Frees what only PyTorch knows to be unused: released pools, idle segments of a MemPool's own
  // allocator, and tensors that other processes have let go of. Says whether there may have been
  // any. It is Forebay's callback, since a retry after a failure would come too late: the request
  // would have overflowed instead.
  static int Reclaim(void*, size_t) noexcept try {
    bool freed = false;
    for (const PrivatePools::Shared& pool : instance_->pools_.All()) freed |= pool->Relieve();
    for (const std::string& name : c10::FreeCudaMemoryCallbacksRegistry()->Keys()) {
      freed |= c10::FreeCudaMemoryCallbacksRegistry()->Create(name)->Execute();
    }
    freed |= instance_->pools_.Sweep();
    return freed ? 1 : 0;
  } catch (const std::exception& error) {
    TORCH_WARN("Forebay could not free all of PyTorch's unused memory: ", error.what());
    return 1;
  }

  [[noreturn]] [[gnu::cold]] void Fail(forebay_status status, const Gpu& gpu,
                                       const Block& request) {
    failures_.Raise(status, forebay_last_error(), gpu, request, counters_[request.device]);
  }

  void Profile(const Block& block, int64_t sign) {
    c10::reportMemoryUsageToProfiler(
        block.address, sign * static_cast<int64_t>(BlockBytes(block.requested)),
        live_blocks_.AllocatedBytes(block.device), gpus_.Open(block.device).reserved_bytes(),
        c10::Device(c10::kCUDA, block.device));
  }

  Block Live(const void* address) {
    const std::optional<Block> block = live_blocks_.Find(address);
    TORCH_CHECK(block, "invalid device pointer: ", address, " is the start of no live allocation");
    return *block;
  }

  forebay_segment SegmentOf(const Block& block) {
    const std::vector<forebay_segment> segments = SegmentsOf(gpus_.Open(block.device).device());
    return *std::ranges::find_if(std::views::reverse(segments),
                                 [&](auto& each) { return each.address <= block.address; });
  }

  const Gpu* FindValid(DeviceIndex device) const {
    TORCH_CHECK(device >= 0 && device < device_count_, "Invalid device argument ", +device,
                ": did you call init?");
    return gpus_.Find(device);
  }

  caching::CUDAAllocator& Original() {
    const std::lock_guard lock(starting_original_);
    if (!original_.initialized()) original_.init(c10::cuda::device_count());
    return original_;
  }

  static inline Allocator* instance_ = nullptr;  // a deleter is a plain function

  Gpus& gpus_;
  caching::CUDAAllocator& original_;
  std::atomic<DeviceIndex> device_count_{0};
  std::atomic<bool> enabled_{true};
  LiveBlocks live_blocks_;
  UncachedBlocks uncached_;
  BlasWorkspaces blas_workspaces_;
  History history_;
  Sharing sharing_;
  PrivatePools pools_{gpus_, history_, live_blocks_};
  SegmentEvents segment_events_{pools_, history_};
  std::array<Counters, C10_COMPILE_TIME_MAX_GPUS> counters_;
  Failures failures_{history_, live_blocks_};
  std::mutex starting_original_;
};

}  // namespace forebay::shim
