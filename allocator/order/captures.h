// The graph captures on one device: which are going on, and which branch each stream is in.
//
// Many driver calls end a capture, on any thread, so Forebay must know when there is one. A capture
// is foreseen if the program has announced it on a stream, or said to expect one on some stream.
// Any other is noticed when a stream that is in it is first passed to Forebay.
//
// Nobody says when a noticed capture ends, and its stream may be dead by the time that Forebay
// wants to ask. So a stream of Forebay's own, the probe, is forked into each capture and joined
// back at once. It adds no node, and the driver shows it as capturing until the end. The end of the
// graph itself is different: the driver reports that, through a user object.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "allocator/base/mutex.h"
#include "allocator/order/branch.h"

namespace forebay {

// Thread-safe. Its lock is taken after any pool's.
class Captures {
 public:
  explicit Captures(Device& device);
  Captures(const Captures&) = delete;
  Captures& operator=(const Captures&) = delete;
  ~Captures();

  Device& device() const { return device_; }

  // The stream stays alive until the announcement is concluded. `serial` is new, and not 0.
  void Announce(uint64_t serial, Stream stream, bool per_thread);
  // Fails if the stream is still capturing. The result is null, or a capture that UnknownBranches
  // gave out and that was never seen: the driver will not say when that one is gone, so the caller
  // must.
  absl::StatusOr<std::shared_ptr<Capture>> Conclude(uint64_t announcement);
  bool IsAnnounced(Stream stream);

  // A capture is about to begin on some stream, or is over.
  void Expect();
  absl::Status StopExpecting();
  // Whether one is announced or expected. Then a registered stream may be capturing too.
  bool any_foreseen() const { return announcements_ > 0 || expected_ > 0; }

  bool MayOneBeAboutToBegin();

  // A driver cannot be asked whether some stream is capturing, and a call that covers the whole
  // device ends any capture that is. So such a call is safe only where no capture can be unknown:
  // on a device without graphs, or once the caller has promised to foresee them all.
  void RuleOutUnforeseen() { all_foreseen_ = true; }
  bool AreAllKnown() const { return graphs_ == nullptr || all_foreseen_; }

  // Whether there has ever been one that Forebay knew of.
  bool any_seen() const { return any_seen_; }
  // Whether a capture is foreseen, or was seen and has not ended.
  bool AnyActive() { return (noticed_ > 0 && AnyNoticedIsActive()) || any_foreseen(); }
  // FOREBAY_STREAM_CAPTURING, which says that `action` must wait, if one is.
  absl::Status RequireNone(const char* action);
  // Makes a call that could end a capture, unless one is active.
  absl::Status CallOutside(const char* action, absl::FunctionRef<absl::Status()> call);
  // The same for a host wait for all of the device's work. It ends no unknown capture either.
  absl::Status SynchronizeDevice();
  // The same, but during a capture too where the device allows that. It is for a last resort.
  absl::Status SynchronizeUncaptured();
  // Makes the call only if no registered stream has the right to begin a capture meanwhile.
  void UnlessForeseen(absl::FunctionRef<void()> call);

  // The branch that work on a stream of the caller's now goes into; null if it is in no capture.
  absl::StatusOr<std::shared_ptr<Branch>> FindBranch(Stream stream);
  // The same for a live stream that the caller did not name; null also if it cannot be told. A
  // graph is not thread-safe, so only a thread that takes part in every capture may look.
  std::shared_ptr<Branch> TryFindBranch(Stream stream);
  // For a stream that cannot be asked: a branch of each active capture, ordered with no other.
  std::vector<std::shared_ptr<Branch>> UnknownBranches();
  // True only if the driver says that it is. A capture that has begun may be over at any moment.
  bool IsStillGoingOn(const Capture& capture);

  // A stream of Forebay's own that never has work, and so is in no capture. Made on first use.
  absl::StatusOr<Stream> IdleStream();
  bool IsIdleStream(Stream stream) const { return stream != nullptr && stream == idle_stream_; }
  void DestroyOwnStreams();

 private:
  // The per-thread handle names a stream only together with a thread.
  struct Name {
    Stream stream = nullptr;
    std::optional<std::thread::id> thread;

    static Name Here(Stream stream, bool per_thread);
    bool IsAtHand() const { return !thread || thread == std::this_thread::get_id(); }
    friend bool operator==(Name, Name) = default;
  };

  struct Announcement {
    uint64_t serial;
    Name name;
    std::thread::id announcer;
    std::shared_ptr<Branch> unknown_branch;  // of the next capture on the stream, until it is seen
    bool suspected = false;
  };

  struct Active {
    std::optional<uint64_t> id;  // once the probe has joined
    Stream probe = nullptr;
    std::shared_ptr<Branch> unknown_branch;
    std::vector<std::pair<Name, std::shared_ptr<Branch>>> branches{};
    std::set<std::thread::id> threads{};
  };

  bool AnyNoticedIsActive();

  void ForgetEnded() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool IsUnseen(const Announcement& announcement) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool TakesPartInAll(std::thread::id thread) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<std::shared_ptr<Branch>> FindBranchLocked(Stream stream)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Active*> Notice(Name name, uint64_t id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::StatusOr<Announcement*> FindAnnouncement(Name name, uint64_t id)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  absl::Status ForkAndJoin(Stream stream, Stream probe);

  Device& device_;
  Graphs* const graphs_;  // null if the device lacks them; then no lock is ever taken
  std::atomic<size_t> announcements_{0};
  std::atomic<size_t> noticed_{0};
  std::atomic<size_t> expected_{0};
  std::atomic<bool> all_foreseen_{false};
  std::atomic<bool> any_seen_{false};
  std::atomic<Stream> idle_stream_{nullptr};
  // Held shared from the check that no capture is foreseen to the end of the driver call that
  // relies on it, and exclusively to announce or expect one. So no foreseen capture begins during
  // the call.
  SharedMutex device_calls_ ABSL_ACQUIRED_BEFORE(mutex_);

  Mutex mutex_;
  std::vector<Announcement> announced_ ABSL_GUARDED_BY(mutex_);
  std::vector<Active> active_ ABSL_GUARDED_BY(mutex_);
  std::vector<Stream> spare_probes_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace forebay
