// One stream's frees, in order, and how far the device is known to have got through them.
//
// Each free takes the next sequence number. An event recorded later stands for all numbers before
// it, so one event serves a batch. A log of the ranges that are still pending lets other streams
// use the rest of a hole: holes merge freely, and a fresh free taints its own bytes only.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "allocator/order/events.h"

namespace forebay {

class Timeline;

// Work that may still be using some memory.
struct Hazard {
  const Timeline* timeline = nullptr;
  uint64_t sequence = 0;
};

using Hazards = absl::InlinedVector<Hazard, 2>;

// In the queries below, `user` is the stream that wants the memory. A null user is the host, which
// needs work to be complete; a stream also accepts its own work, and work that it has waited for.
class Timeline {
 public:
  explicit Timeline(Events& events) : events_(events) {}
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline() { CompleteThrough(issued_); }

  // Until this is called nobody else wants the memory, and a free costs one increment.
  void StartLogging();

  // Work queued so far may use `range`. Returns whether enough has been freed to record an event.
  bool NoteFree(Range range) {
    ++issued_;
    if (!logging_) return false;
    log_.push_back({range, issued_});
    batch_bytes_ += std::max(range.size(), kBatchBytes / kBatchFrees);
    return batch_bytes_ >= kBatchBytes;
  }
  // Work queued so far may use memory that is not among this stream's holes.
  Hazard NoteUse() { return {this, ++issued_}; }
  // Work queued so far may use any of this stream's holes.
  void NoteEverything() { floor_ = ++issued_; }

  bool pending() const { return completed_ < issued_; }
  bool unrecorded() const { return recorded_ < issued_; }
  uint64_t completed() const { return completed_; }
  // An estimate, for ranking.
  size_t PendingBytes() const;

  // Puts an event behind every free so far, if there is none yet.
  absl::Status Record(LiveStream stream);
  // The same where nobody can act on an error. The frees then stay pending, which is safe.
  void RecordIfPossible(LiveStream stream);
  // Learns how far the device has got, and sees to it that a later call can learn the rest.
  void Observe(LiveStream stream);
  // Orders later work of `user`, on `user_stream`, behind every free so far.
  absl::Status MakeWait(LiveStream stream, Timeline& user, Stream user_stream);
  absl::Status WaitOnHost(LiveStream stream);
  // Forgets what this stream waited for, so that the timeline can stand for another one.
  void ForgetWaits() { waited_.clear(); }

  // The highest sequence number that is safe for `user`.
  uint64_t SafeThrough(const Timeline* user) const;
  bool IsSafeFor(const Timeline* user) const { return SafeThrough(user) >= issued_; }

  // Sets `unsafe` to the ranges among this stream's holes that `user` must avoid: ascending and
  // disjoint.
  void FindUnsafe(const Timeline* user, std::vector<Range>& unsafe) const;

 private:
  static constexpr size_t kBatchBytes = 256 * kMiB;
  static constexpr size_t kBatchFrees = 256;

  struct Freed {
    Range range;
    uint64_t sequence;
  };
  struct Mark {
    uint64_t sequence;
    Event event;
  };

  void Poll();
  void CompleteThrough(uint64_t sequence);
  void BoundLog();

  // completed_ <= recorded_ <= issued_
  uint64_t issued_ = 0;
  bool logging_ = false;
  size_t batch_bytes_ = 0;
  std::vector<Freed> log_;
  uint64_t recorded_ = 0;
  uint64_t completed_ = 0;
  uint64_t floor_ = 0;  // frees up to here are not in the log, so they may be anywhere
  std::vector<Mark> marks_;
  size_t marks_since_poll_ = 0;
  absl::flat_hash_map<const Timeline*, uint64_t> waited_;
  Events& events_;
};

inline bool AreSafeFor(std::span<const Hazard> hazards, const Timeline* user) {
  return std::ranges::all_of(hazards, [user](const Hazard& hazard) {
    return hazard.sequence <= hazard.timeline->SafeThrough(user);
  });
}

}  // namespace forebay
