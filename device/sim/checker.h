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
  // Whether the work was queued as such, or is a graph's.
  enum class Work : uint8_t { kDirect, kLaunch };

  // Where a buffer lies. `physical` is empty if that is not wholly on accessible memory.
  struct Place {
    Range range;
    Extents physical;
    bool host_visible = false;  // the CPU may write there outside any stream
  };

  explicit Checker(Violations& violations) : violations_(violations) {}

  void Acquire(const Place& place, const std::shared_ptr<Lane>& lane);
  // Returns the buffer's range.
  absl::StatusOr<Range> Use(Address buffer, const std::shared_ptr<Lane>& lane);
  // Offers a last piece of work to each stream that used the buffer outside a capture, and learns
  // whether it was queued. Any other use ends with the work that is there.
  using QueueLast = absl::FunctionRef<bool(uint64_t stream_id)>;
  absl::Status Release(Address buffer, QueueLast queue_last);

  // Like a release and an acquisition, except that graphs see one buffer throughout.
  absl::Status Suspend(Address buffer, QueueLast queue_last);
  absl::StatusOr<Range> FindSuspended(Address buffer) const;
  // Takes what that found.
  void Resume(const Place& place, const std::shared_ptr<Lane>& lane);

  // A copy, a fill or a launch, within a buffer or not. It must be the last work on its lane.
  void Touch(Range range, const Extents& physical, const Mark& mark, Work work);
  // The same from a peer, of whose lane only the completed work is known.
  void TouchFromAfar(Range range, const Extents& physical, const Mark& mark, Work work);
  // Reports it, and says so, if a graph's use of `range` at serial number `when` would now land in
  // a buffer that is none of the graph's business.
  bool FindCanary(Range range, const Extents& physical, uint64_t when);

  // The addresses stop working, by `call`.
  void Withdraw(const char* call, Range range);
  // The memory went back to the device.
  void Forget(Range physical) {
    direct_.on.Erase(physical);
    launched_.on.Erase(physical);
  }

 private:
  struct Owner {
    Range buffer;
    uint64_t serial = 0;  // of its acquisition
    bool captured = false;
  };
  struct Buffer {
    Owner owner;
    Extents physical;
    absl::InlinedVector<std::shared_ptr<Lane>, 2> lanes;
  };
  using Buffers = std::multimap<Address, Buffer>;  // several at one address is a finding
  using Marks = absl::InlinedVector<Mark, 2>;      // none precedes another
  struct History {
    RangeMap<Marks> on;       // by physical address: what a new buffer must follow
    RangeMap<Marks> through;  // by virtual address: what an unmapping must know is complete
  };

  absl::StatusOr<Buffers::iterator> FindBuffer(Address address);
  void Admit(const Owner& owner, const Place& place, const std::shared_ptr<Lane>& lane);
  void Claim(const Buffer& buffer);
  void Inherit(const Place& place, const Lane& lane);
  void Remember(Range range, const Extents& physical, const Mark& mark, Work work,
                absl::FunctionRef<bool(const Mark&)> superseded);

  Violations& violations_;
  Buffers buffers_;
  std::map<Address, Owner> suspended_;
  RangeMap<Owner> owners_;  // by physical address
  History direct_;
  History launched_;  // apart, because a capture may take bytes from under another graph's launch
};

}  // namespace forebay::sim
