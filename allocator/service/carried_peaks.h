// Lets two readers of one pool's peaks restart them at different times.
//
// The pool's owner reads them, and so does whoever sums over the device. The fast path can afford
// to follow only one set. So before either reader restarts that set, it is carried over here for
// the other.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "stats/totals.h"

namespace forebay {

enum class PeaksOf : uint8_t { kPool, kDevice };

// Thread-safe.
class CarriedPeaks {
 public:
  // Call it with the pool's counters, just before `reader` restarts the pool's peaks.
  void Restart(PeaksOf reader, const forebay_stats& stats) {
    Peaks& others = PeaksFor(reader == PeaksOf::kPool ? PeaksOf::kDevice : PeaksOf::kPool);
    for (size_t i = 0; i < kPeaks.size(); ++i) {
      others[i] = std::max<uint64_t>(others[i], stats.*kPeaks[i]);
      PeaksFor(reader)[i] = 0;
    }
  }

  // Raises the pool's peaks to those that `reader` has seen since its own restart.
  void AddTo(forebay_stats& stats, PeaksOf reader) {
    for (size_t i = 0; i < kPeaks.size(); ++i) {
      stats.*kPeaks[i] = std::max<uint64_t>(stats.*kPeaks[i], PeaksFor(reader)[i]);
    }
  }

 private:
  using Peaks = std::array<std::atomic<uint64_t>, kPeaks.size()>;
  Peaks& PeaksFor(PeaksOf reader) { return peaks_[static_cast<size_t>(reader)]; }

  std::array<Peaks, 2> peaks_{};
};

}  // namespace forebay
