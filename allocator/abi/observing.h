// Tells the observers of the calls that may take the fast path, which no decorator sees. A free
// names only a pointer, so these also find its pool. Call them if Observers::any, with no lock
// held.
#pragma once

#include "allocator/service/served_pool.h"

namespace forebay {

void ObserveAllocationInGeneral(ServedPool& asked, forebay_block block, Stream stream) noexcept;
void ObserveFreeInGeneral(void* pointer, LiveStream stream) noexcept;

[[gnu::always_inline]] inline void ObserveAllocation(ServedPool& asked, forebay_block block,
                                                     Stream stream) {
  if (!asked.observed().TryRecordAllocation(block, stream)) [[unlikely]] {
    ObserveAllocationInGeneral(asked, block, stream);
  }
}

// Before the free. A whole recording has the block's allocation, so it can do without looking the
// block up.
[[gnu::always_inline]] inline void ObserveFree(void* pointer, LiveStream stream) {
  recording::Recorder* const recorder = Observers::sole_recorder();
  if (recorder == nullptr || recorder->has_flight()) {
    ObserveFreeInGeneral(pointer, stream);
    return;
  }
  recorder->Add({.op = stream ? recording::Op::kFreeOn : recording::Op::kFree,
                 .address = ToAddress(pointer),
                 .stream = ToAddress(stream.value_or(nullptr))});
}

// Asking for statistics heals the pool. Unlike the rest, this is for any time.
inline forebay_stats ObservedStats(ServedPool& served) {
  const forebay_stats stats = served.Stats();
  served.observed().ObserveOverflow();
  return stats;
}

void ObserveUse(void* pointer, Stream stream) noexcept;
// It also dumps the flight recording, if there is one. Returns the line that the explanation
// still lacks, which names the file; or nothing.
std::string ObserveFailure(ServedPool& asked, const Request& request,
                           const std::string& explanation) noexcept;

// An empty path is the one that the options name. Returns the path.
absl::StatusOr<std::string> DumpFlight(std::string path, std::string_view explanation = {});

}  // namespace forebay
