// Earlier work is ordered before a new buffer only if it is on the same stream, is behind a chain
// of stream waits, or was seen complete by the host. That its time has passed proves nothing. Some
// buffers have other rules:
//
// - A pinned or managed buffer may be written by the CPU, so the host must have seen the work
//   complete. So must it for work on a peer.
// - A buffer that is acquired in a capture follows work in that capture only if the work is its
//   ancestor in the graph; a release adds no node. It always follows captures that have ended, and
//   launches, since graphs may share a pool. It follows work outside any graph only if the host saw
//   that complete.
// - No other buffer follows the work of a capture that is still going on.
//
// A buffer may live across either edge of a capture. The announcement that a graph is gone counts
// as seeing its launches complete. For an unmapping a stream wait is no proof, and work through
// another mapping of the handle does not count.
//
// The checker sees a peer's copies, fills and launches, but a buffer can be acquired and used only
// on its own device. It takes two imports of one export for different bytes.
#include "device/sim/checker.h"

#include <algorithm>
#include <iterator>
#include <optional>

namespace forebay::sim {
namespace {

template <class Vector, class Predicate>
void EraseIf(Vector& vector, Predicate predicate) {
  vector.erase(std::remove_if(vector.begin(), vector.end(), predicate), vector.end());
}

// Work on `range` that is not `settled`, or null.
template <class History, class Predicate>
const Mark* FindUnsettled(const History& history, Range range, Predicate settled) {
  const auto* piece =
      history.Find(range, [&](const auto& marks) { return !std::ranges::all_of(marks, settled); });
  return piece ? &*std::ranges::find_if_not(piece->value, settled) : nullptr;
}

const char* NameOfBuffer(const Checker::Place& place, const Lane& lane) {
  if (place.host_visible) return "the CPU's use of buffer";
  return lane.capture != 0 ? "captured buffer" : "buffer";
}

const char* NameOfWork(const Mark& mark) {
  return mark.lane->capture != 0 ? "captured work" : "work";
}

}  // namespace

void Checker::Acquire(const Place& place, const std::shared_ptr<Lane>& lane) {
  Admit({place.range, NextSerial(), lane->capture != 0}, place, lane);
}

absl::StatusOr<Range> Checker::Use(Address buffer, const std::shared_ptr<Lane>& lane) {
  FOREBAY_ASSIGN_OR_RETURN(const auto found, FindBuffer(buffer));
  auto& lanes = found->second.lanes;
  EraseIf(lanes, [&](const std::shared_ptr<Lane>& user) {
    return user == lane || (user->closed && Mark::LastOn(user).Precedes(*lane));
  });
  lanes.push_back(lane);
  ++lane->queued;
  return found->second.owner.buffer;
}

absl::Status Checker::Release(Address buffer, QueueLast queue_last) {
  if (suspended_.erase(buffer) > 0) return absl::OkStatus();
  FOREBAY_ASSIGN_OR_RETURN(const auto found, FindBuffer(buffer));
  const Buffer& released = found->second;
  for (const auto& lane : released.lanes) {
    if (!lane->closed && lane->capture == 0 && queue_last(lane->stream_id)) ++lane->queued;
    Touch(released.owner.buffer, released.physical, Mark::LastOn(lane), Work::kDirect);
  }
  for (const Range extent : released.physical) owners_.Erase(extent);
  buffers_.erase(found);
  return absl::OkStatus();
}

absl::Status Checker::Suspend(Address buffer, QueueLast queue_last) {
  FOREBAY_ASSIGN_OR_RETURN(const auto found, FindBuffer(buffer));
  const Owner owner = found->second.owner;
  FOREBAY_RETURN_IF_ERROR(Release(buffer, queue_last));
  suspended_[buffer] = owner;
  return absl::OkStatus();
}

absl::StatusOr<Range> Checker::FindSuspended(Address buffer) const {
  const auto found = suspended_.find(buffer);
  if (found != suspended_.end()) return found->second.buffer;
  return Error(FOREBAY_INVALID_ARGUMENT, "no suspended buffer begins at %#x", buffer);
}

void Checker::Resume(const Place& place, const std::shared_ptr<Lane>& lane) {
  Admit(suspended_.extract(place.range.begin).mapped(), place, lane);
}

void Checker::Touch(Range range, const Extents& physical, const Mark& mark, Work work) {
  Remember(range, physical, mark, work,
           [&](const Mark& earlier) { return earlier.Precedes(*mark.lane); });
}

void Checker::TouchFromAfar(Range range, const Extents& physical, const Mark& mark, Work work) {
  Remember(range, physical, mark, work,
           [&](const Mark& earlier) { return earlier.lane == mark.lane || earlier.Observed(); });
}

bool Checker::FindCanary(Range range, const Extents& physical, uint64_t when) {
  const auto stranger = [&](const Owner& owner) { return !owner.captured && owner.serial > when; };
  const RangeMap<Owner>::Piece* canary = nullptr;
  for (const Range extent : physical) {
    if (!canary) canary = owners_.Find(extent, stranger);
  }
  if (!canary) return false;
  violations_.Report("canary: a graph uses %s, whose bytes have since gone to buffer %s",
                     Describe(range), Describe(canary->value.buffer));
  return true;
}

void Checker::Withdraw(const char* call, Range range) {
  const auto overlaps = [&](auto it) { return it->second.owner.buffer.Overlaps(range); };
  auto candidate = buffers_.lower_bound(range.begin);
  if (candidate != buffers_.begin() && overlaps(std::prev(candidate))) --candidate;
  const auto observed = [](const Mark& mark) { return mark.Observed(); };
  if (candidate != buffers_.end() && overlaps(candidate)) {
    violations_.Report("live buffer: %s of %s takes away buffer %s", call, Describe(range),
                       Describe(candidate->second.owner.buffer));
  } else if (const Mark* running = FindUnsettled(direct_.through, range, observed)) {
    violations_.Report("early unmap: %s of %s, but work on stream %d is not known to be complete",
                       call, Describe(range), running->lane->stream_id);
  } else if (const Mark* launch = FindUnsettled(launched_.through, range, observed)) {
    violations_.Report(
        "early unmap: %s of %s, but a graph's launch on stream %d is not known to be complete",
        call, Describe(range), launch->lane->stream_id);
  }
  direct_.through.Erase(range);
  launched_.through.Erase(range);
}

absl::StatusOr<Checker::Buffers::iterator> Checker::FindBuffer(Address address) {
  const auto found = buffers_.lower_bound(address);
  if (found != buffers_.end() && found->first == address) return found;
  return Error(FOREBAY_INVALID_ARGUMENT, "no acquired buffer begins at %#x", address);
}

void Checker::Admit(const Owner& owner, const Place& place, const std::shared_ptr<Lane>& lane) {
  if (place.physical.empty() && place.range.size() > 0) {
    violations_.Report("inaccessible: buffer %s is not wholly on accessible memory",
                       Describe(place.range));
  }
  Claim(buffers_.emplace(place.range.begin, Buffer{owner, place.physical, {lane}})->second);
  Inherit(place, *lane);
  ++lane->queued;
}

void Checker::Claim(const Buffer& buffer) {
  const Owner& owner = buffer.owner;
  std::optional<Owner> rival;
  for (const Range extent : buffer.physical) {
    if (const auto* piece = owners_.Find(extent); piece && !rival) rival = piece->value;
    owners_.Assign(extent, owner);
  }
  if (!rival) return;
  if (rival->serial == owner.serial) {
    violations_.Report("overlap: buffer %s shares bytes with itself, through an alias",
                       Describe(owner.buffer));
  } else {
    violations_.Report("overlap: buffer %s shares bytes with live buffer %s%s",
                       Describe(owner.buffer), Describe(rival->buffer),
                       rival->buffer.Overlaps(owner.buffer) ? "" : ", through an alias");
  }
}

// Once the earlier work is known to precede the buffer's, the buffer's work can stand for it. That
// is why the history grows with the memory in use, and not with the length of the run.
void Checker::Inherit(const Place& place, const Lane& lane) {
  const auto ordered = [&](const Mark& mark) {
    return place.host_visible && mark.lane->capture == 0 ? mark.Observed() : mark.Precedes(lane);
  };
  bool reported = false;
  for (History* history : {&direct_, &launched_}) {
    if (history == &launched_ && lane.capture != 0) break;
    for (const Range extent : place.physical) {
      if (const Mark* earlier = FindUnsettled(history->on, extent, ordered); earlier && !reported) {
        violations_.Report(
            "early reuse: %s %s on stream %d is not ordered after %s on its bytes by stream %d",
            NameOfBuffer(place, lane), Describe(place.range), lane.stream_id,
            history == &launched_ ? "a launch" : NameOfWork(*earlier), earlier->lane->stream_id);
        reported = true;
      }
      history->on.Erase(extent);
    }
    history->through.Erase(place.range);
  }
}

void Checker::Remember(Range range, const Extents& physical, const Mark& mark, Work work,
                       absl::FunctionRef<bool(const Mark&)> superseded) {
  if (physical.empty()) return;
  const auto add = [&](Marks& marks) {
    EraseIf(marks, superseded);
    marks.push_back(mark);
  };
  History& history = work == Work::kLaunch ? launched_ : direct_;
  for (const Range extent : physical) history.on.Update(extent, add);
  // Captured work does not run, so its addresses may go and come back.
  if (mark.lane->capture == 0) history.through.Update(range, add);
}

}  // namespace forebay::sim
