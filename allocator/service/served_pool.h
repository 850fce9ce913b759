// What a forebay_pool is: a Pool inside its decorators, with what the service keeps for it.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "allocator/debug/debugger.h"
#include "allocator/record/observed_pool.h"
#include "allocator/service/carried_peaks.h"
#include "allocator/service/idle_timer.h"
#include "allocator/service/service_mutex.h"

namespace forebay {

// Each context on a GPU is a device. Both numbers are in the order of first use.
struct DeviceId {
  uint64_t device = 0;
  uint64_t gpu = 0;
};

struct OomCallback {
  forebay_oom_callback function;
  void* context;
  friend bool operator==(OomCallback, OomCallback) = default;
};

// The error for a device that a forked child cannot use.
absl::Status UsedBeforeFork(const Device& device);

// Shared, so that a thread that visits every pool may hold one while another destroys it.
class ServedPool : public std::enable_shared_from_this<ServedPool> {
 public:
  // `device` keeps the captures and the budget alive. The pool never looks inside it.
  ServedPool(std::shared_ptr<forebay_device> device, DeviceId device_id, Captures& captures,
             DeviceBudget& budget, const forebay_pool_spec& spec, const Settings& settings,
             MemoryInfo memory);
  ServedPool(const ServedPool&) = delete;
  ServedPool& operator=(const ServedPool&) = delete;
  ~ServedPool() { StopIdleTimer(); }

  // The pool that an Arena belongs to, or null for none.
  static ServedPool* Of(const Arena* arena) {
    return arena != nullptr ? static_cast<ServedPool*>(arena->owner) : nullptr;
  }

  // Adds an outermost decorator, before the pool's first use.
  template <class Wrapper, class... Args>
  void Decorate(Args&&... args) {
    decorators_.push_back(std::make_unique<Wrapper>(*outer_, std::forward<Args>(args)...));
    outer_ = decorators_.back().get();
  }

  // Whatever a Resource can do is asked of `outer`, and only the rest of the pool itself.
  Resource& outer() { return *outer_; }
  Pool& pool() { return pool_; }
  Debugger* debugger() { return debugger_.get(); }  // null unless an option asks for it
  ObservedPool& observed() { return observed_; }

  uint64_t id() const { return id_; }  // names need not be unique
  const std::string& name() const { return pool_.name(); }
  const Settings& settings() const { return pool_.settings(); }
  forebay_memory_kind kind() const { return settings().kind; }
  bool is_default() const { return settings().is_default; }
  size_t held() const { return pool_.budget().resident(); }
  forebay_device* device() const { return device_.get(); }
  DeviceId device_id() const { return device_id_; }
  bool has_parent() const { return !parent_.expired(); }
  bool IsChildOf(const ServedPool& other) const { return parent_.lock().get() == &other; }
  // It keeps the device alive.
  std::shared_ptr<Captures> ShareCaptures() const { return {device_, &pool_.captures()}; }

  // Fails in a forked child that cannot use the pool, and inside a pool's own functions. Ask before
  // any other call.
  absl::Status CheckUsable() const;
  forebay_stats Stats(PeaksOf reader = PeaksOf::kPool);
  void ResetPeaks(PeaksOf reader);
  std::vector<Holder> RankHolders();
  void CountFailure() { ++failed_allocations_; }

  // A pool cannot be destroyed while a scope names it.
  void EnterScope() { ++scopes_; }
  void LeaveScope() { --scopes_; }
  bool is_in_scope() const { return scopes_ > 0; }

  void AddCallback(OomCallback callback);
  bool RemoveCallback(OomCallback callback);
  std::vector<OomCallback> Callbacks() const;

  void StopIdleTimer() { delete idle_timer_.exchange(nullptr); }
  void BeforeFork();
  void AfterFork(bool in_child);

 private:
  bool SurvivesFork();

  static inline constinit std::atomic<uint64_t> made{0};
  const uint64_t id_ = made++;
  const std::shared_ptr<forebay_device> device_;
  const DeviceId device_id_;
  // Pools come from make_shared, so this also keeps the parent's address from being used again.
  const std::weak_ptr<ServedPool> parent_;
  const std::unique_ptr<Annotator> annotator_;
  Pool pool_;
  const std::unique_ptr<Debugger> debugger_;
  ObservedPool observed_;
  std::vector<std::unique_ptr<Decorator>> decorators_;
  Resource* outer_ = &observed_;

  std::atomic<uint64_t> failed_allocations_{0};
  CarriedPeaks carried_peaks_;
  std::atomic<size_t> scopes_{0};
  std::vector<OomCallback> callbacks_ ABSL_GUARDED_BY(service_mutex);
  std::atomic<IdleTimer*> idle_timer_{nullptr};  // owned
};

using SharedPool = std::shared_ptr<ServedPool>;

inline ServedPool* FromC(forebay_pool* pool) { return reinterpret_cast<ServedPool*>(pool); }
inline forebay_pool* ToC(ServedPool* pool) { return reinterpret_cast<forebay_pool*>(pool); }

}  // namespace forebay
