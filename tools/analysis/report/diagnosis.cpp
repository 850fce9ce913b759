#include "tools/analysis/report/diagnosis.h"

#include <algorithm>
#include <span>
#include <vector>

#include "tools/analysis/message.h"

namespace forebay::report {
namespace {

uint64_t Excess(uint64_t a, uint64_t b) { return a - std::min(a, b); }

// An allocator with a cache for each stream keeps what each one has once held.
uint64_t CachedByOtherStreams(const Trace& trace, const TraceDetails::Failure& failure) {
  std::vector<uint64_t> cached(trace.streams);
  for (const TraceEvent& event : std::span(trace.events).first(failure.event)) {
    if (event.op == TraceOp::kFree) cached[event.stream] += event.bytes;
    if (event.op == TraceOp::kAlloc)
      cached[event.stream] = Excess(cached[event.stream], event.bytes);
  }
  uint64_t bytes = 0;
  for (size_t stream = 0; stream < cached.size(); ++stream) {
    if (stream != failure.stream) bytes += cached[stream];
  }
  return bytes;
}

// The device had the bytes, so something else refused them: a limit that the file does not name.
bool DeviceHadRoom(const TraceDetails::Failure& failure) {
  // Allocators round what they ask of the driver, PyTorch's to as much as 20 MiB.
  constexpr uint64_t kRounding = uint64_t{32} << 20;
  return failure.explanation.empty() &&
         Excess(failure.device_free_bytes.value_or(0), kRounding) >= failure.bytes;
}

uint64_t PeakBeforeFailure(const History& history) {
  return std::ranges::max(std::span(history.live).first(history.failure->event + 1));
}

// Whether the job had been given several blocks as large.
bool IsOrdinaryRequest(const History& history) {
  const auto is_as_large = [&](const Block& block) {
    return block.bytes >= history.failure->bytes;
  };
  return std::ranges::count_if(history.blocks, is_as_large) > 2;
}

// An allocator that once held more than its room at the failure has lost that to others.
uint64_t LostRoom(const History& history, uint64_t room) {
  uint64_t most_held = 0;
  for (const TraceDetails::Reserved& held : history.trace.details.reserved) {
    if (held.event <= history.failure->event) most_held = std::max(most_held, held.bytes);
  }
  return PeakBeforeFailure(history) > room ? Excess(most_held, room) : 0;
}

void NoteFailure(const History& history, Diagnosis& facts) {
  const TraceDetails::Failure& failure = *history.failure;
  const uint64_t live = history.live[failure.event];
  facts.elsewhere_bytes = std::min(live, LiveElsewhere(failure.explanation));
  const uint64_t off_device = history.OverflowAt(failure.event) + facts.elsewhere_bytes;
  facts.needed_bytes = live + std::min(failure.bytes, UINT64_MAX - live);
  facts.room_bytes = RoomInFile(history).value_or(facts.room_bytes);
  const std::optional<uint64_t> held = history.ReservedAt(failure.event);
  facts.cached_bytes = Excess(held.value_or(facts.room_bytes) + off_device, live);
  facts.other_stream_bytes =
      std::min(facts.cached_bytes, CachedByOtherStreams(history.trace, failure));
  facts.met_a_limit = BlamesAnOption(failure.explanation) || DeviceHadRoom(failure);
  facts.outside_bytes = HeldByOthers(failure.explanation);
  if (const auto size = history.trace.details.capacity_bytes;
      !facts.outside_bytes && size > facts.room_bytes) {
    facts.outside_bytes = *size - facts.room_bytes;
  }
  if (facts.room_bytes == 0) return;
  facts.room_bytes += std::min(off_device, UINT64_MAX - facts.room_bytes);
  facts.lost_bytes = LostRoom(history, facts.room_bytes);
  if (!DeviceHadRoom(failure)) {
    const uint64_t shortfall =
        AgreeWithMessage(Excess(facts.needed_bytes, facts.room_bytes), failure.explanation);
    facts.shortfall_bytes = shortfall;
    facts.room_bytes = shortfall > 0 ? Excess(facts.needed_bytes, shortfall)
                                     : std::max(facts.room_bytes, facts.needed_bytes);
  }
  // Every allocator strands a few percent. Those matter to a job that has fitted as much before,
  // but one that is still climbing would have used them up at once.
  facts.is_full = Excess(facts.room_bytes, live) <= facts.room_bytes / 20 &&
                  facts.needed_bytes > PeakBeforeFailure(history);
}

// How far the step that failed went beyond what the earlier ones had led up to.
uint64_t SpikeBytes(const Diagnosis& facts, const History& history, const Growth& growth) {
  if (history.failure == nullptr || growth.step_peak_bytes == 0) return 0;
  return Excess(facts.needed_bytes, growth.expected_peak_bytes);
}

// The shortfall is only what the first failed request lacked, so almost any growth would cover it.
// To be the cause, growth must also outweigh whatever was unusual about the step that failed.
bool IsDueToGrowth(const Diagnosis& facts, const History& history, const Growth& growth) {
  const uint64_t grown = growth.grown_bytes();
  const uint64_t spike = SpikeBytes(facts, history, growth);
  if (grown == 0 || grown < std::max(spike, facts.lost_bytes)) return false;
  const TraceDetails::Failure* failure = history.failure;
  uint64_t room = facts.room_bytes;
  if (failure && (room == 0 || DeviceHadRoom(*failure))) {
    // A limit refused it. If that was one pool's, the other pools' cache was no room for it.
    const uint64_t held = history.ReservedAt(failure->event).value_or(UINT64_MAX);
    room = held < facts.needed_bytes ? held : history.live[failure->event];
  }
  if (room == 0) return false;
  if (facts.needed_bytes > room) return grown >= facts.needed_bytes - room;
  if (failure == nullptr) return false;
  // Unused bytes only put the failure off, if ordinary steps go on to take them too.
  return facts.is_full || (grown >= room - facts.needed_bytes && spike <= grown / 4);
}

// A context and the libraries' workspaces always lie outside the allocator, and mostly exceed the
// shortfall. Others are blamed only for more than those come to.
bool IsDueToOthers(const Diagnosis& facts, uint64_t spike) {
  const uint64_t outside = facts.outside_bytes.value_or(0);
  return outside >= std::max(Excess(facts.needed_bytes, facts.room_bytes), spike) &&
         outside > (outside + facts.room_bytes) / 8;
}

Pattern HowItFilled(const Diagnosis& facts, const History& history, const Growth& growth) {
  const TraceDetails::Failure* failure = history.failure;
  if (failure == nullptr) return Pattern::kNone;
  const auto is_comparable = [&](const Block& block) { return block.bytes > failure->bytes / 4; };
  if (failure->bytes > facts.room_bytes || (failure->bytes > facts.room_bytes / 2 &&
                                            std::ranges::none_of(history.blocks, is_comparable))) {
    return Pattern::kOneRequest;
  }
  return SpikeBytes(facts, history, growth) > 0 ? Pattern::kSpike : Pattern::kNone;
}

Cause WhyRefused(const Diagnosis& facts, const History& history) {
  const TraceDetails::Failure& failure = *history.failure;
  const uint64_t device_free = failure.device_free_bytes.value_or(0);
  // Memory that was kept for another use is the cause, if it is most of what was unused and the
  // rest was not enough.
  const auto is_decisive = [&](uint64_t kept) {
    const uint64_t rest = Excess(facts.cached_bytes, kept);
    return kept > rest && rest + device_free < failure.bytes;
  };
  if (BlamesOtherPools(failure.explanation) ||
      is_decisive(history.trace.details.private_pools_idle_bytes)) {
    return Cause::kPools;
  }
  if (BlamesSomethingElse(failure.explanation)) return Cause::kUnknown;
  // Forebay takes memory from other streams before it fails.
  return failure.explanation.empty() && is_decisive(facts.other_stream_bytes)
             ? Cause::kStreams
             : Cause::kFragmentation;
}

// A step that is larger than any before may turn at any moment. But one that has climbed by far
// more than is left of the room is unlikely to stop just in time.
bool WouldClimbOn(const Diagnosis& facts, const History& history, const Growth& growth) {
  if (history.failure == nullptr) return false;
  if (growth.rerun_bytes > facts.room_bytes) return true;
  uint64_t climbed = SpikeBytes(facts, history, growth);
  if (!growth.in_steps && growth.total) climbed = std::max(climbed, growth.total->bytes);
  // One unusual request is no climb.
  if (!IsOrdinaryRequest(history)) climbed = Excess(climbed, history.failure->bytes);
  return climbed / 2 > Excess(facts.room_bytes, facts.needed_bytes) &&
         facts.needed_bytes > PeakBeforeFailure(history);
}

Cause FindCause(const Diagnosis& facts, const History& history, const Growth& growth,
                const Simulation& simulation) {
  const TraceDetails::Failure* failure = history.failure;
  if (IsDueToGrowth(facts, history, growth)) return Cause::kGrowth;
  if (facts.met_a_limit) return Cause::kLimit;
  if (facts.lost_bytes > SpikeBytes(facts, history, growth)) return Cause::kOutside;
  if (facts.room_bytes > 0 && (facts.needed_bytes > facts.room_bytes || facts.is_full ||
                               WouldClimbOn(facts, history, growth))) {
    return IsDueToOthers(facts, SpikeBytes(facts, history, growth)) ? Cause::kOutside
                                                                    : Cause::kLiveData;
  }
  if (failure) return facts.room_bytes > 0 ? WhyRefused(facts, history) : Cause::kUnknown;
  return simulation.refusal ? Cause::kReplay : Cause::kNone;
}

}  // namespace

std::optional<uint64_t> RoomInFile(const History& history) {
  const TraceDetails::Failure* failure = history.failure;
  if (failure && failure->device_free_bytes) {
    const uint64_t held = history.ReservedAt(failure->event).value_or(history.live[failure->event]);
    if (const uint64_t room = held + *failure->device_free_bytes; room > 0) return room;
  }
  return history.trace.details.capacity_bytes;
}

Diagnosis Diagnose(const History& history, const Growth& growth, const Simulation& simulation,
                   std::optional<uint64_t> capacity, std::optional<uint64_t> device_bytes) {
  Diagnosis facts;
  facts.needed_bytes = history.trace.peak_live_bytes;
  facts.room_bytes = capacity.value_or(0);
  if (history.failure) NoteFailure(history, facts);
  if (history.failure && device_bytes && !facts.outside_bytes && RoomInFile(history)) {
    facts.outside_bytes = Excess(*device_bytes, facts.room_bytes);
  }
  facts.cause = FindCause(facts, history, growth, simulation);
  if (facts.cause == Cause::kGrowth) {
    facts.pattern = growth.is_leak ? Pattern::kLeak : Pattern::kLargerSteps;
  } else if (facts.cause == Cause::kLiveData) {
    facts.pattern = HowItFilled(facts, history, growth);
  }
  // The history has those blocks, so they counted on both sides until here.
  facts.needed_bytes -= facts.elsewhere_bytes;
  facts.room_bytes = Excess(facts.room_bytes, facts.elsewhere_bytes);
  return facts;
}

}  // namespace forebay::report
