// Which work is provably ordered before which. The clock plays no part: proof is the order within
// a stream, stream waits, and completion that the host has observed.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

namespace forebay::sim {

// Of each lane, how much work is behind some moment. Immutable, so that stamps can share it.
struct VectorClock;

// A stream, as the checker sees it. It outlives the stream only while a Mark needs it; vector
// clocks hold it weakly and then shed it, which keeps them small. In a capture a stream has
// another lane, on which "ordered before" means "an ancestor in the graph".
struct Lane {
  uint64_t stream_id = 0;
  uint64_t capture = 0;  // its id, if the work goes into a graph
  uint64_t queued = 0;   // pieces of work
  // How many of them the host knows to be complete. The checkers of peers read it.
  std::atomic<uint64_t> observed{0};
  bool closed = false;
  std::shared_ptr<const VectorClock> waited;

  void Close() {
    closed = true;
    waited = nullptr;  // a wait after the last work orders nothing
  }
};

// One piece of work.
struct Mark {
  std::shared_ptr<Lane> lane;
  uint64_t position = 0;

  static Mark LastOn(const std::shared_ptr<Lane>& lane) { return {lane, lane->queued}; }

  bool Observed() const { return position <= lane->observed; }
  // Whether it is complete before work that is queued on `later` now.
  bool Precedes(const Lane& later) const;
};

// All the work that is complete when an event is.
class Stamp {
 public:
  Stamp() = default;
  explicit Stamp(const std::shared_ptr<Lane>& lane) { Take(lane); }

  // Allocates nothing.
  void Take(const std::shared_ptr<Lane>& lane);
  // The host has seen it complete.
  void Observe();
  // Orders it before later work on `lane`.
  void OrderBefore(Lane& lane) const;

 private:
  friend class Lanes;

  std::weak_ptr<Lane> lane_;
  uint64_t position_ = 0;
  std::shared_ptr<const VectorClock> waited_;
};

// The lanes of one device.
class Lanes {
 public:
  std::shared_ptr<Lane> Add(uint64_t stream_id);
  Stamp StampAll() const;
  void ObserveAll();

 private:
  void DropFinished();

  std::vector<std::weak_ptr<Lane>> lanes_;
  size_t size_after_drop_ = 0;
};

}  // namespace forebay::sim
