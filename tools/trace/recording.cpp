#include "tools/trace/recording.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "tools/trace/csv.h"

namespace forebay {
namespace {

// Returns how many events were earlier than the one before.
size_t SortByTime(std::vector<RecordedEvent>& events) {
  size_t early = 0;
  std::optional<int64_t> previous;
  for (RecordedEvent& event : events) {
    std::optional<int64_t>& time = event.notes.time_ns;
    if (!time) time = previous;
    early += time < previous;
    previous = time;
  }
  const auto earlier = [](const RecordedEvent& a, const RecordedEvent& b) {
    return a.notes.time_ns < b.notes.time_ns;
  };
  if (early > 0) std::ranges::stable_sort(events, earlier);
  return early;
}

class Reconstruction {
 public:
  using enum RecordedEvent::Kind;

  Reconstruction(Recording& recording, const TraceLimits& limits)
      : recording_(recording), limits_(limits), assembler_(limits) {}

  absl::StatusOr<Trace> Run() && {
    FOREBAY_RETURN_IF_ERROR(AllocateWhatCameBefore());
    for (const RecordedEvent& event : recording_.events) FOREBAY_RETURN_IF_ERROR(Play(event));
    if (assembler_.IsEmpty()) {
      const TraceSource& source = recording_.source;
      return Error(
          kBadTrace, "the %s shows no memory in use%s", source.format,
          source.devices.size() > 1 ? " on this device; --trace_device picks another" : "");
    }
    recording_.AssumeOf(empty_allocs_, "Allocations of 0 bytes", "They are left out.");
    recording_.AssumeOf(lost_frees_, "Allocations of a buffer that was still live",
                        "Its free is taken to be missing, and is put just before.");
    recording_.AssumeOf(strays_, "Frees and uses that match no buffer", "They are left out.");
    recording_.AssumeOf(streams_.size() - std::min(streams_.size(), limits_.streams),
                        absl::StrCat("Streams after the first ", limits_.streams),
                        "They take the places of the earlier ones, in turn.");
    const auto is_freed = [&](const RecordedEvent& block) { return !live_.contains(block.id); };
    recording_.AssumeOf(std::ranges::count_if(recording_.end_state, is_freed),
                        "Blocks that the end state shows live, but the events show freed",
                        "The events are believed.");
    return std::move(assembler_).Finish(std::move(recording_.source), recording_.names);
  }

 private:
  // The longest-lived come first: what outlasts the recording, then what is freed in it.
  std::vector<RecordedEvent> FindWhatCameBefore() {
    absl::flat_hash_set<uint64_t> named;
    std::vector<RecordedEvent> freed;
    for (const RecordedEvent& event : recording_.events) {
      if (event.kind != kAlloc && event.kind != kFree) continue;
      if (named.insert(event.id).second && event.kind == kFree && event.bytes > 0) {
        freed.push_back(event);
      }
    }
    const bool has_history = !named.empty();
    std::vector<RecordedEvent> before;
    for (const RecordedEvent& block : recording_.end_state) {
      if (block.bytes > 0 && named.insert(block.id).second) before.push_back(block);
    }
    if (has_history) {
      recording_.AssumeOf(before.size(), "Blocks of the end state that no event names",
                          "They are taken to be live from before the recording began.");
    } else if (!before.empty()) {
      recording_.Assume(
          "The file has an end state and no history. Its live blocks are allocated in the order "
          "listed and never freed, so the run's real peak may have been higher.");
    }
    recording_.AssumeOf(freed.size(), "Frees with no allocation",
                        "Their buffers are taken to be live from before the recording began.");
    before.insert(before.end(), freed.begin(), freed.end());
    return before;
  }

  absl::Status AllocateWhatCameBefore() {
    std::vector<RecordedEvent> before = FindWhatCameBefore();
    uint64_t unexplained = recording_.live_bytes_at_start;
    for (const RecordedEvent& block : before) unexplained -= std::min(unexplained, block.bytes);
    if (unexplained > 0) {
      recording_.AssumeOf(unexplained, "Bytes in use at the start that no event explains",
                          "They are taken as one buffer that stays live.");
      FOREBAY_RETURN_IF_ERROR(assembler_.Alloc(unexplained, StreamName({}), {.line = 1}).status());
    }
    for (RecordedEvent& block : before) {
      block.notes.line = std::max(block.notes.line, 1U);
      block.notes.time_ns.reset();
      FOREBAY_RETURN_IF_ERROR(Alloc(block));
    }
    recording_.source.live_at_start += assembler_.so_far().events.size();
    return absl::OkStatus();
  }

  absl::Status Play(const RecordedEvent& event) {
    switch (event.kind) {
      case kAlloc:
        return Alloc(event);
      case kFree:
      case kUse:
        return FreeOrUse(event);
      case kFailure:
        return Fail(event);
      case kSync:
      case kStep:
        assembler_.SyncOrStep(event.kind == kSync ? TraceOp::kSync : TraceOp::kStep, event.notes);
        break;
      case kReserved:
        assembler_.NoteReserved(event.bytes);
        break;
      case kOverflow:
        assembler_.NoteOverflow(event.bytes);
        break;
    }
    return absl::OkStatus();
  }

  absl::Status Alloc(const RecordedEvent& event) {
    if (event.bytes == 0) {
      ++empty_allocs_;
      return absl::OkStatus();
    }
    const auto [entry, is_new] = live_.try_emplace(event.id);
    if (!is_new) {
      ++lost_frees_;
      assembler_.Free(entry->second, event.notes);
    }
    FOREBAY_ASSIGN_OR_RETURN(entry->second,
                             assembler_.Alloc(event.bytes, StreamName(event), event.notes));
    return absl::OkStatus();
  }

  absl::Status FreeOrUse(const RecordedEvent& event) {
    const auto found = live_.find(event.id);
    if (found == live_.end()) {
      ++strays_;
      return absl::OkStatus();
    }
    const size_t buffer = found->second;
    if (event.stream) {
      FOREBAY_ASSIGN_OR_RETURN(const uint16_t stream, assembler_.NumberStream(StreamName(event)));
      if (event.kind == kUse || stream != assembler_.so_far().events[buffer].stream) {
        assembler_.Use(buffer, stream, event.notes);
      }
    }
    if (event.kind == kFree) {
      assembler_.Free(buffer, event.notes);
      live_.erase(found);
    }
    return absl::OkStatus();
  }

  absl::Status Fail(const RecordedEvent& event) {
    FOREBAY_ASSIGN_OR_RETURN(const uint16_t stream, assembler_.NumberStream(StreamName(event)));
    const Recording::Failure& failure = recording_.failures[event.id];
    assembler_.NoteFailure({.bytes = event.bytes,
                            .stream = stream,
                            .stack = event.notes.stack,
                            .device_free_bytes = failure.device_free_bytes,
                            .explanation = failure.explanation.substr(0, kMostTextBytes)});
    return absl::OkStatus();
  }

  // A server may make a stream for each request, and so far more than a replay can hold at once.
  std::string StreamName(const RecordedEvent& event) {
    const size_t order =
        streams_.try_emplace(event.stream.value_or(0), streams_.size()).first->second;
    return absl::StrCat(order % limits_.streams);
  }

  Recording& recording_;
  const TraceLimits& limits_;
  TraceAssembler assembler_;
  absl::flat_hash_map<uint64_t, size_t> live_;     // id to the assembler's buffer
  absl::flat_hash_map<uint64_t, size_t> streams_;  // each one's order of appearance
  size_t empty_allocs_ = 0;
  size_t lost_frees_ = 0;
  size_t strays_ = 0;
};

}  // namespace

void Recording::AddFailure(RecordedEvent request, Failure failure) {
  request.kind = RecordedEvent::Kind::kFailure;
  request.id = failures.size();
  events.push_back(request);
  failures.push_back(std::move(failure));
}

void Recording::AssumeOf(uint64_t count, absl::string_view what, absl::string_view treatment) {
  if (count > 0) Assume(absl::StrCat(what, ": ", count, ". ", treatment));
}

void Recording::AssumeSorted(uint64_t early_events) {
  AssumeOf(early_events, "Events earlier than the one before", "All are put in order of time.");
}

absl::StatusOr<Trace> Reconstruct(Recording recording, const TraceLimits& limits) {
  FOREBAY_RETURN_IF_ERROR(
      CheckEventCount(recording.events.size() + recording.end_state.size(), limits));
  if (recording.sort_by_time) recording.AssumeSorted(SortByTime(recording.events));
  recording.AssumeOf(recording.failures.size(), "Requests that ran out of memory",
                     "They are not among the events.");
  return Reconstruction(recording, limits).Run();
}

absl::Status ChooseDevice(absl::string_view wanted, TraceSource& source,
                          absl::string_view ran_out) {
  const std::vector<std::string>& devices = source.devices;
  const absl::string_view name = wanted.empty() ? ran_out : wanted;
  const auto chosen = std::ranges::find_if(devices, [&](const std::string& device) {
    return name.empty() || absl::StripPrefix(device, "cuda:") == absl::StripPrefix(name, "cuda:");
  });
  const std::string listed = absl::CHexEscape(absl::StrJoin(devices, ", ").substr(0, 200));
  if (chosen == devices.end()) {
    return Error(kBadTrace, "the file has nothing for --trace_device %s; it %s", Quote(wanted),
                 devices.empty() ? "names no device" : "has " + listed);
  }
  source.device = *chosen;
  if (wanted.empty() && devices.size() > 1) {
    source.assumptions.push_back(absl::StrCat(
        "The file has devices ", listed, ". ",
        ran_out.empty() ? "The first is read"
                        : absl::StrCat("Device ", ran_out, " ran out of memory, and is read"),
        "; --trace_device picks another."));
  }
  return absl::OkStatus();
}

ptrdiff_t ChosenDevice(const TraceSource& source) {
  return std::ranges::find(source.devices, source.device) - source.devices.begin();
}

absl::Status CheckEventCount(size_t count, const TraceLimits& limits) {
  if (count <= limits.lines) return absl::OkStatus();
  return Error(kBadTrace, "a trace may have at most %d events", limits.lines);
}

}  // namespace forebay
