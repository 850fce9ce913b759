// What is tried beyond one pool, before an allocation, a wake or a move fails. From the first to
// the last:
//
//   1. the blocks that debug mode withholds, in any pool on the GPU
//   2. other pools' idle memory, by a trim, or during a capture by a handover
//   3. the memory of graphs that the program has just dropped
//   4. whatever the user's out-of-memory callbacks free
//   5. other jobs' idle memory, and any that is freed within wait_for_memory_ms
//   6. host memory, if the pool may overflow
//
// It holds no lock meanwhile, so a callback may call Forebay.
#pragma once

#include "allocator/jobs/job.h"
#include "allocator/service/pool_table.h"

namespace forebay {

// See forebay_allow_overflow.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool thread_may_overflow = true;

// Thread-safe.
class Reclaimer {
 public:
  Reclaimer(Captures& captures, DevicePools pools, Job& job)
      : captures_(captures), pools_(pools), job_(job) {}

  // FOREBAY_OUT_OF_MEMORY comes with its explanation.
  absl::StatusOr<Address> Allocate(ServedPool& served, const Request& request);
  absl::Status Wake(ServedPool& served) const;
  absl::Status Move(ServedPool& served, Location place) const;
  // Of all this device's pools. Returns the bytes that are still overflowed.
  absl::StatusOr<size_t> Rebalance() const;

  // ---- Of the device memory of all the GPU's pools.

  // What a trim could give back, at the most.
  size_t IdleBytes() const;
  // Trims one pool after another, until `budget` shows at most `target` on the GPU.
  absl::Status TrimTo(const DeviceBudget& budget, size_t target) const;
  // Trims all, but for those that a capture keeps from it.
  absl::Status TrimWhatIsPossible() const;

  // Of all this device's pools. Returns the bytes that went back.
  absl::StatusOr<size_t> TrimOwn() const;

 private:
  // `bytes` is what the attempt brings back to the device.
  absl::Status WithRoomFromOthers(ServedPool& served, absl::FunctionRef<size_t()> bytes,
                                  absl::FunctionRef<absl::Status()> attempt) const;
  absl::StatusOr<Address> TryWithCallbacks(ServedPool& served, const Request& request);
  absl::StatusOr<Address> TryWithOtherJobs(ServedPool& served, const Request& request,
                                           absl::StatusOr<Address> failure);
  absl::StatusOr<Address> TryWithOthersHostPages(ServedPool& served, const Request& request);
  absl::StatusOr<Address> TryOverflow(ServedPool& served, Request request);
  absl::StatusOr<Address> TryWithDroppedGraphs(ServedPool& served, const Request& request);
  absl::StatusOr<Address> TryAmongContexts(ServedPool& served, const Request& request);
  absl::StatusOr<Address> TryWithOthersMemory(ServedPool& served, const Request& request);
  absl::Status TakeIdle(ServedPool& from, ServedPool& to, const Request& request, size_t bytes);
  absl::Status Trim(ServedPool& served, size_t target) const;
  std::vector<OomCallback> CallbacksFor(const ServedPool& served) const;
  uint64_t CountCallsInOtherContexts(forebay_memory_kind kind) const;
  bool IsHopeless(ServedPool& served, size_t bytes) const;
  absl::Status Explained(ServedPool& served, const Request& request, const absl::Status& failure,
                         std::string_view overflow_refusal) const;

  Captures& captures_;
  const DevicePools pools_;
  Job& job_;
  std::atomic<bool> has_overflowed_{false};
};

}  // namespace forebay
