// A request that could not be served: who hears of it, and the error that PyTorch's callers expect.
#pragma once

#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "counters.h"

namespace forebay::shim {

class Failures {
 public:
  using Observer = caching::OutOfMemoryObserver;

  Failures(History& history, LiveBlocks& live_blocks)
      : history_(history), live_blocks_(live_blocks) {}

  void Observe(Observer observer) {
    const std::lock_guard lock(mutex_);
    observers_.push_back(std::move(observer));
  }

  // A rejection is a request that the memory fraction refuses under `throw_on_cudamalloc_oom`. A
  // server sheds that load, and does not want its alarms for running out to go off.
  void ObserveRejections(Observer observer) {
    const std::lock_guard lock(mutex_);
    rejection_observers_.push_back(std::move(observer));
  }

  // `cause` is Forebay's account of `status`.
  [[noreturn]] [[gnu::cold]] void Raise(forebay_status status, std::string cause, const Gpu& gpu,
                                        const Block& request, Counters& counters) {
    TORCH_CHECK(IsOutOfMemory(status), "Forebay: ", cause);
    // The account says only that a framework has set the limit.
    if (gpu.fraction() < 1 && gpu.allowed_bytes() == gpu.fraction_bytes()) {
      cause += c10::str("\n  The limit is PyTorch's memory fraction of ", gpu.fraction(), ".");
    }
    const forebay_totals totals = gpu.totals();
    const uint64_t resident = totals.live_bytes - totals.absent_bytes;
    const bool is_over = request.asked > Less(gpu.fraction_bytes(), resident);
    if (is_over && Rejects<caching::CUDAAllocatorConfig>()) {
      counters.CountRejection();
      Tell(rejection_observers_, request, gpu.reserved_bytes(), gpu.info().total_bytes);
    } else {
      counters.CountFailure();
      Report(gpu, request);
    }
    // Libraries that search for a batch size know the failure by PyTorch's own first words.
    using c10::CachingAllocator::format_size;
    const auto [free_bytes, total_bytes] = MemoryInfoOf(request.device);
    C10_THROW_ERROR(
        OutOfMemoryError,
        c10::str("CUDA out of memory. Tried to allocate ", format_size(request.requested), ". GPU ",
                 +request.device, " has a total capacity of ", format_size(total_bytes),
                 " of which ", format_size(free_bytes), " is free. Forebay: ", cause));
  }

 private:
  template <class Config>
  static bool Rejects() {
    if constexpr (requires { Config::throw_on_cudamalloc_oom(); }) {
      return Config::throw_on_cudamalloc_oom();
    }
    return false;
  }

  void Report(const Gpu& gpu, Block request) {
    const size_t free_bytes = gpu.info().free_bytes;
    request.address = reinterpret_cast<void*>(free_bytes);  // as PyTorch's history has it
    request.context = history_.Gather(History::When::STATE);
    history_.Record(History::Entry::OOM, request);
    c10::reportOutOfMemoryToProfiler(static_cast<int64_t>(request.requested),
                                     live_blocks_.AllocatedBytes(request.device),
                                     gpu.reserved_bytes(), c10::Device(c10::kCUDA, request.device));
    Tell(observers_, request, gpu.allowed_bytes(), free_bytes);
  }

  // An observer may take the GIL, or a snapshot.
  void Tell(const std::vector<Observer>& guarded, const Block& request, size_t first_figure,
            size_t second_figure) {
    std::unique_lock lock(mutex_);
    const std::vector observers = guarded;  // NOLINT(performance-unnecessary-copy-initialization)
    lock.unlock();
    for (const Observer& observer : observers) {
      observer(request.device, request.requested, first_figure, second_figure);
    }
  }

  History& history_;
  LiveBlocks& live_blocks_;
  std::mutex mutex_;
  std::vector<Observer> observers_;
  std::vector<Observer> rejection_observers_;
};

}  // namespace forebay::shim
