// Keeps the workspace of cuDNN's benchmark from overflowing.
//
// The benchmark takes the largest workspace that any plan wants, times the plans in it, and keeps
// the winner for the rest of the run. In host pages it would time the bus. PyTorch does not say
// which request that is, but it makes these calls in a row on one thread (Conv_v8.cpp):
//
//   cacheInfo -> offer     allocate(n <= offer) fails     allocate(n / 2) fails     ...  succeeds
//
// So a request is the search's if it comes next and is within the offer, and a failure halves the
// offer. A search that needs no workspace makes no request. No tensor is then taken for one, since
// PyTorch goes on to allocate the chosen plan's workspace, even of size 0.
//
// Other workspaces cannot be told from tensors, and so overflow: that of the plan that then runs,
// and those of cuBLAS, cuFFT and attention. An extension that catches OutOfMemoryError can forbid
// that for itself, with forebay::ScopedOverflow. The tests make the calls above, and run no cuDNN.
#pragma once

#include <atomic>
#include <utility>

#include "common.h"
#include "forebay/overflow.h"

namespace forebay::shim {

class WorkspaceSearch {
 public:
  // This thread has been told that a workspace of `bytes` can be had. 0 ends its search.
  static void Offer(size_t bytes) {
    const bool was_searching = std::exchange(offer_, bytes) > 0;
    searching_threads_ += (bytes > 0 ? 1 : 0) - (was_searching ? 1 : 0);
  }

  // All that an ordinary allocation pays, since a loaded library's thread-locals cost a call.
  static bool is_any_going_on() { return searching_threads_.load(std::memory_order_relaxed) > 0; }

  static void End() {
    if (is_any_going_on()) Offer(0);
  }

  // Runs `allocate`, which requests `bytes`, and forbids it to overflow if that is for the search.
  template <class Allocate>
  [[gnu::cold]] static void* Serve(size_t bytes, Allocate allocate) {
    const bool is_workspace = bytes > 0 && bytes <= offer_;
    Offer(0);
    if (!is_workspace) return allocate();
    const NoOverflow forbidden;
    try {
      return allocate();
    } catch (const c10::OutOfMemoryError&) {
      Offer(bytes / 2);
      throw;
    }
  }

 private:
  class NoOverflow {
   public:
    NoOverflow() { Check(forebay_allow_overflow(0, &previous_)); }
    NoOverflow(const NoOverflow&) = delete;
    NoOverflow& operator=(const NoOverflow&) = delete;
    ~NoOverflow() { forebay_allow_overflow(previous_, nullptr); }

   private:
    int32_t previous_ = 1;
  };

  static inline thread_local size_t offer_ = 0;
  static inline std::atomic<int> searching_threads_{0};
};

}  // namespace forebay::shim
