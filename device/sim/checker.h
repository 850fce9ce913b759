// Watches buffers and work, byte by physical byte, and reports what would corrupt memory.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "device/sim/common.h"
#include "device/sim/happens_before.h"
#include "device/sim/range_map.h"

namespace forebay::sim {

// Counts all, and keeps the first descriptions.
class Violations {
 public:
  template <class... Args>
  void Report(const absl::FormatSpec<Args...>& format, const Args&... args) {
    if (++count_ <= kDescribed) descriptions_.push_back(absl::StrFormat(format, args...));
  }

  uint64_t count() const { return count_; }
  const std::vector<std::string>& descriptions() const { return descriptions_; }

 private:
  static constexpr uint64_t kDescribed = 100;

  uint64_t count_ = 0;
  std::vector<std::string> descriptions_;
};

class Checker {
 public:
  explicit Checker(Violations& violations) : violations_(violations) {}

  // `physical` is empty for a buffer that is not wholly on accessible memory.
  void Acquire(Range buffer, const Extents& physical, const std::shared_ptr<Lane>& lane);
  absl::Status Use(Address buffer, const std::shared_ptr<Lane>& lane);
  // Names each stream that got a last piece of work. A destroyed one's use ends with its work.
  absl::Status Release(Address buffer, absl::FunctionRef<void(uint64_t stream_id)> on_work);

  // A copy or a fill, within a buffer or not.
  void Touch(Range range, const Extents& physical, const std::shared_ptr<Lane>& lane);

  // The addresses stop working, by `call`.
  void Withdraw(const char* call, Range range);
  // The memory went back to the device.
  void Forget(Range physical) { work_on_.Erase(physical); }

 private:
  struct Buffer {
    Range range;
    Extents physical;
    absl::InlinedVector<std::shared_ptr<Lane>, 2> lanes;
  };
  struct Owner {
    Range buffer;
    uint64_t serial = 0;
  };
  using Buffers = std::multimap<Address, Buffer>;  // several at one address is a finding
  using Marks = absl::InlinedVector<Mark, 2>;      // none precedes another

  absl::StatusOr<Buffers::iterator> FindBuffer(Address address);
  void Claim(const Buffer& buffer);
  void Inherit(const Buffer& buffer, const Lane& lane);
  void Remember(Range range, const Extents& physical, const Mark& mark);

  Violations& violations_;
  Buffers buffers_;
  uint64_t acquisitions_ = 0;
  RangeMap<Owner> owners_;        // by physical address
  RangeMap<Marks> work_on_;       // by physical address: what a new buffer must follow
  RangeMap<Marks> work_through_;  // by virtual address: what an unmapping must know is complete
};

}  // namespace forebay::sim
