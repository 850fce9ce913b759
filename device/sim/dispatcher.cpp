#include "device/sim/dispatcher.h"

#include <memory>
#include <utility>

namespace forebay::sim {

absl::Status Dispatcher::Launch(Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(auto* const state, streams_.FindUsable(stream));
  streams_.QueueWork(*state, {});
  return absl::OkStatus();
}

absl::Status Dispatcher::AcquireBuffer(Range buffer, Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(auto* const state, streams_.Find(stream));
  checker_.Acquire(PlaceOf(buffer), state->working_lane());
  streams_.QueueWork(*state, {{buffer}});
  return absl::OkStatus();
}

absl::Status Dispatcher::UseBuffer(Address buffer, Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(auto* const state, streams_.Find(stream));
  FOREBAY_ASSIGN_OR_RETURN(const Range range, checker_.Use(buffer, state->working_lane()));
  streams_.QueueWork(*state, {{range}});
  return absl::OkStatus();
}

absl::Status Dispatcher::ReleaseBuffer(Address buffer) {
  return checker_.Release(buffer, [&](uint64_t id) { return streams_.QueueRealWork(id); });
}

absl::Status Dispatcher::SuspendBuffer(Address buffer) {
  return checker_.Suspend(buffer, [&](uint64_t id) { return streams_.QueueRealWork(id); });
}

absl::Status Dispatcher::ResumeBuffer(Address buffer, Stream stream) {
  FOREBAY_ASSIGN_OR_RETURN(auto* const state, streams_.Find(stream));
  FOREBAY_ASSIGN_OR_RETURN(const Range range, checker_.FindSuspended(buffer));
  checker_.Resume(PlaceOf(range), state->working_lane());
  streams_.QueueWork(*state, {{range}});
  return absl::OkStatus();
}

absl::Status Dispatcher::Enqueue(Stream stream, const Operands& operands,
                                 std::function<void()> effect) {
  FOREBAY_ASSIGN_OR_RETURN(auto* const state, streams_.FindUsable(stream));
  for (const Operand& operand : operands) {
    if (port_.Reaches(operand)) continue;
    return Forbidden("%s is not wholly on accessible memory", Describe(operand.range));
  }
  const std::shared_ptr<Lane>& lane = state->working_lane();
  for (const Operand& operand : operands) {
    ++lane->queued;
    Touch(operand, Mark::LastOn(lane), Checker::Work::kDirect);
  }
  streams_.QueueWork(*state, operands, std::move(effect));
  return absl::OkStatus();
}

absl::Status Dispatcher::Transfer(Stream stream, const Operands& operands,
                                  std::function<void()> move_bytes) {
  return Enqueue(stream, operands, [operands, this, move_bytes = std::move(move_bytes)] {
    // An early unmap has been reported by now; it must not crash the process as well.
    if (operands.front().range.size() > 0) port_.WithBytes(operands, move_bytes);
  });
}

absl::Status Dispatcher::LaunchGraph(Graphs::Graph graph, Stream stream) {
  return streams_.LaunchGraph(
      graph, stream, [&](const Capture& launched, const Mark& mark) { Check(launched, mark); });
}

void Dispatcher::NoteVisits() {
  for (const auto& [range, mark, work] : port_.TakeVisits()) {
    checker_.TouchFromAfar(range, port_.memory().Resolve(range), mark, work);
  }
}

Checker::Place Dispatcher::PlaceOf(Range buffer) const {
  return {buffer, port_.memory().Resolve(buffer), port_.memory().HostVisible(buffer)};
}

bool Dispatcher::Touch(const Operand& operand, const Mark& mark, Checker::Work work) {
  if (operand.range.size() == 0) return true;
  if (const Extents physical = port_.memory().Resolve(operand.range); !physical.empty()) {
    checker_.Touch(operand.range, physical, mark, work);
    return true;
  }
  // A peer hears of captured work when it is launched.
  return mark.lane->capture != 0 ? port_.Reaches(operand) : port_.Announce(operand, mark, work);
}

// Reports at most one finding of each kind.
void Dispatcher::Check(const Capture& graph, const Mark& launch) {
  bool lost = false;
  bool canary = false;
  for (const auto& [operand, when] : graph.uses()) {
    const Range range = operand.range;
    if (!Touch(operand, launch, Checker::Work::kLaunch) && !std::exchange(lost, true)) {
      violations_.Report("inaccessible: a graph uses %s, which is not wholly on accessible memory",
                         Describe(range));
    }
    canary = canary || checker_.FindCanary(range, port_.memory().Resolve(range), when);
  }
}

}  // namespace forebay::sim
