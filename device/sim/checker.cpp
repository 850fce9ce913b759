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

}  // namespace

void Checker::Acquire(Range buffer, const Extents& physical, const std::shared_ptr<Lane>& lane) {
  if (physical.empty() && buffer.size() > 0) {
    violations_.Report("inaccessible: buffer %s is not wholly on accessible memory",
                       Describe(buffer));
  }
  const Buffer& added = buffers_.emplace(buffer.begin, Buffer{buffer, physical, {lane}})->second;
  Claim(added);
  Inherit(added, *lane);
  ++lane->queued;
}

absl::Status Checker::Use(Address buffer, const std::shared_ptr<Lane>& lane) {
  FOREBAY_ASSIGN_OR_RETURN(const auto found, FindBuffer(buffer));
  auto& lanes = found->second.lanes;
  EraseIf(lanes, [&](const std::shared_ptr<Lane>& user) {
    return user == lane || (user->closed && Mark::LastOn(user).Precedes(*lane));
  });
  lanes.push_back(lane);
  ++lane->queued;
  return absl::OkStatus();
}

absl::Status Checker::Release(Address buffer, absl::FunctionRef<void(uint64_t)> on_work) {
  FOREBAY_ASSIGN_OR_RETURN(const auto found, FindBuffer(buffer));
  const Buffer& released = found->second;
  for (const auto& lane : released.lanes) {
    if (!lane->closed) {
      ++lane->queued;
      on_work(lane->stream_id);
    }
    Remember(released.range, released.physical, Mark::LastOn(lane));
  }
  for (const Range extent : released.physical) owners_.Erase(extent);
  buffers_.erase(found);
  return absl::OkStatus();
}

void Checker::Touch(Range range, const Extents& physical, const std::shared_ptr<Lane>& lane) {
  ++lane->queued;
  Remember(range, physical, Mark::LastOn(lane));
}

void Checker::Withdraw(const char* call, Range range) {
  auto candidate = buffers_.lower_bound(range.begin);
  if (candidate != buffers_.begin() && std::prev(candidate)->second.range.Overlaps(range)) {
    --candidate;
  }
  if (candidate != buffers_.end() && candidate->second.range.Overlaps(range)) {
    violations_.Report("live buffer: %s of %s takes away buffer %s", call, Describe(range),
                       Describe(candidate->second.range));
  } else if (const Mark* running = FindUnsettled(
                 work_through_, range, [](const Mark& mark) { return mark.Observed(); })) {
    violations_.Report("early unmap: %s of %s, but work on stream %d is not known to be complete",
                       call, Describe(range), running->lane->stream_id);
  }
  work_through_.Erase(range);
}

absl::StatusOr<Checker::Buffers::iterator> Checker::FindBuffer(Address address) {
  const auto found = buffers_.lower_bound(address);
  if (found != buffers_.end() && found->first == address) return found;
  return Error(FOREBAY_INVALID_ARGUMENT, "no acquired buffer begins at %#x", address);
}

void Checker::Claim(const Buffer& buffer) {
  const Owner owner = {buffer.range, ++acquisitions_};
  std::optional<Owner> rival;
  for (const Range extent : buffer.physical) {
    if (const auto* piece = owners_.Find(extent); piece && !rival) rival = piece->value;
    owners_.Assign(extent, owner);
  }
  if (!rival) return;
  if (rival->serial == owner.serial) {
    violations_.Report("overlap: buffer %s shares bytes with itself, through an alias",
                       Describe(buffer.range));
  } else {
    violations_.Report("overlap: buffer %s shares bytes with live buffer %s%s",
                       Describe(buffer.range), Describe(rival->buffer),
                       rival->buffer.Overlaps(buffer.range) ? "" : ", through an alias");
  }
}

// Once the earlier work is known to precede the buffer's, the buffer's work can stand for it. That
// is why the history grows with the memory in use, and not with the length of the run.
void Checker::Inherit(const Buffer& buffer, const Lane& lane) {
  const auto ordered = [&](const Mark& mark) { return mark.Precedes(lane); };
  bool reported = false;
  for (const Range extent : buffer.physical) {
    if (const Mark* earlier = FindUnsettled(work_on_, extent, ordered); earlier && !reported) {
      violations_.Report(
          "early reuse: buffer %s on stream %d is not ordered after work on its bytes by stream %d",
          Describe(buffer.range), lane.stream_id, earlier->lane->stream_id);
      reported = true;
    }
    work_on_.Erase(extent);
  }
  work_through_.Erase(buffer.range);
}

void Checker::Remember(Range range, const Extents& physical, const Mark& mark) {
  if (physical.empty()) return;
  const auto add = [&](Marks& marks) {
    EraseIf(marks, [&](const Mark& earlier) { return earlier.Precedes(*mark.lane); });
    marks.push_back(mark);
  };
  for (const Range extent : physical) work_on_.Update(extent, add);
  work_through_.Update(range, add);
}

}  // namespace forebay::sim
