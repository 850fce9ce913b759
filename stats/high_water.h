// Exact peaks of live bytes, with no counter that threads share.
//
// The gap between the peak and the current total is held as credit, spread over the pool and its
// streams, each share under its owner's lock. Allocating spends credit and freeing refunds it. Only
// an owner that runs out must look at the others, and only when all have run out is the peak
// raised.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "device/address.h"

namespace forebay {

struct Usage {
  size_t live = 0;       // padded and rounded
  size_t requested = 0;  // as asked for

  bool Covers(Usage need) const { return live >= need.live && requested >= need.requested; }

  Usage& operator+=(Usage other) {
    live += other.live;
    requested += other.requested;
    return *this;
  }
  Usage& operator-=(Usage other) {
    live -= other.live;
    requested -= other.requested;
    return *this;
  }
  friend Usage operator-(Usage a, Usage b) { return a -= b; }
  friend bool operator==(Usage, Usage) = default;
};

inline Usage Max(Usage a, Usage b) {
  return {std::max(a.live, b.live), std::max(a.requested, b.requested)};
}

// The pool's side: its own credit, and the peaks. Methods marked "gathered" need every stream's
// credit to have been refunded here first.
class HighWater {
 public:
  bool Covers(Usage need) const { return credit_.Covers(need); }
  void Spend(Usage usage) { credit_ -= usage; }
  void Refund(Usage usage) { credit_ += usage; }

  // Gathered. Raises the peak until the credit covers `need`.
  void Raise(Usage need) {
    const Usage shortfall = Max(need, credit_) - credit_;
    window_peak_ += shortfall;
    credit_ += shortfall;
  }

  // Credit for a stream to spend by itself: enough for many slots, too little to be missed here.
  Usage Lend() {
    const Usage loan{std::min(credit_.live / 2, kMaxLoan),
                     std::min(credit_.requested / 2, kMaxLoan)};
    credit_ -= loan;
    return loan;
  }

  Usage Current(Usage lent) const { return window_peak_ - credit_ - lent; }
  Usage peak() const { return Max(earlier_peak_, window_peak_); }
  // Unlike peak(), never reset.
  size_t highest_live() const { return std::max(highest_live_, window_peak_.live); }

  // Gathered. Returns the highest live total since the last call.
  size_t CloseWindow() {
    const size_t closed = std::max(window_peak_.live, std::exchange(before_reset_, 0));
    earlier_peak_ = peak();
    highest_live_ = highest_live();
    window_peak_ -= credit_;
    credit_ = {};
    return closed;
  }

  // Gathered.
  void ResetPeak() {
    before_reset_ = CloseWindow();
    earlier_peak_ = {};
  }

 private:
  static constexpr size_t kMaxLoan = 256 * kKiB;

  Usage credit_;
  Usage window_peak_;
  Usage earlier_peak_;
  size_t highest_live_ = 0;
  size_t before_reset_ = 0;  // the highest live total that CloseWindow has yet to report
};

}  // namespace forebay
