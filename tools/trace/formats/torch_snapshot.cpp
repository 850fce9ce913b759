#include "tools/trace/formats/torch_snapshot.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tools/trace/formats/pickle.h"
#include "tools/trace/formats/torch_stacks.h"

namespace forebay {
namespace {

class SnapshotReader {
 public:
  SnapshotReader(Pickle& pickle, const TraceLimits& limits)
      : pickle_(pickle), limits_(limits), stacks_(pickle, recording_.names) {}

  absl::StatusOr<Recording> Read(absl::string_view wanted_device) && {
    recording_.source.format = "PyTorch snapshot";
    recording_.source.line_noun = "event";
    FOREBAY_ASSIGN_OR_RETURN(const Device device, FindDevice(wanted_device));
    for (const PickleValue segment : device.segments) FOREBAY_RETURN_IF_ERROR(ReadSegment(segment));
    ReadAnnotations(device.number);
    FOREBAY_RETURN_IF_ERROR(ReadEvents(pickle_.Items(device.events)));
    RewindReserved();
    if (streams_.size() > 1) {
      recording_.Assume(
          "A snapshot does not say which other streams used a block, so each is used on its own "
          "stream alone.");
    }
    return std::move(recording_);
  }

 private:
  using enum RecordedEvent::Kind;

  struct Device {
    uint64_t number = 0;
    PickleValue events;
    std::vector<PickleValue> segments;
  };
  // The greatest is the one to explain. A program outlives all its failures but the last.
  struct Failure {
    bool ended_the_run = true;  // no allocation followed it on its device
    std::optional<int64_t> time_ns;
    auto operator<=>(const Failure&) const = default;
  };
  // One end of a record_function range.
  struct Annotation {
    int64_t time_ns = 0;
    uint32_t name = 0;
    bool starts = false;
    bool ends_step = false;
  };

  std::optional<uint64_t> Number(PickleValue dict, absl::string_view key) {
    return pickle_.Find(dict, key).integer();
  }
  absl::string_view Text(PickleValue dict, absl::string_view key) {
    return pickle_.Text(pickle_.Find(dict, key));
  }
  std::span<const PickleValue> Items(PickleValue dict, absl::string_view key) {
    return pickle_.Items(pickle_.Find(dict, key));
  }
  std::optional<int64_t> TimeNs(PickleValue dict) {
    const std::optional<uint64_t> micros = Number(dict, "time_us");
    if (!micros || *micros > INT64_MAX / 1000) return std::nullopt;
    return *micros * 1000;
  }
  absl::StatusOr<uint64_t> Required(PickleValue dict, absl::string_view key, const char* owner) {
    const PickleValue value = pickle_.Find(dict, key);
    if (value.type == PickleValue::Type::kInteger) return value.bits;
    return Error(kBadTrace, "%s has no \"%s\" that is a whole number, 0 or more", owner, key);
  }

  absl::StatusOr<Device> FindDevice(absl::string_view wanted) {
    // Before PyTorch 1.13, and from memory_snapshot(), the segments are all there is.
    const PickleValue root = pickle_.root();
    const bool is_bare = root.type == PickleValue::Type::kList;
    std::map<uint64_t, Device> devices;
    for (const PickleValue segment : is_bare ? pickle_.Items(root) : Items(root, "segments")) {
      if (pickle_.Find(segment, "blocks").type != PickleValue::Type::kList) {
        return Error(kBadTrace, "the pickle is not a PyTorch snapshot: a segment has no blocks");
      }
      devices[Number(segment, "device").value_or(0)].segments.push_back(segment);
    }
    std::string ran_out;
    std::optional<Failure> worst;
    for (uint64_t number = 0; const PickleValue events : Items(root, "device_traces")) {
      std::optional<Failure> last;
      for (const PickleValue event : pickle_.Items(events)) {
        const absl::string_view action = Text(event, "action");
        if (action != "snapshot") devices[number].events = events;
        if (action == "oom") last = Failure{.time_ns = TimeNs(event)};
        if (action == "alloc" && last) last->ended_the_run = false;
      }
      if (last > worst) {
        worst = last;
        ran_out = absl::StrCat(number);
      }
      ++number;
    }
    if (devices.empty()) {
      return Error(kBadTrace,
                   "the pickle has no segments and no device_traces, so it is of an idle process, "
                   "or no PyTorch snapshot");
    }
    TraceSource& source = recording_.source;
    for (const auto& [number, device] : devices) source.devices.push_back(absl::StrCat(number));
    FOREBAY_RETURN_IF_ERROR(ChooseDevice(wanted, source, ran_out));
    auto& [number, device] = *std::next(devices.begin(), ChosenDevice(source));
    device.number = number;
    return std::move(device);
  }

  absl::Status ReadSegment(PickleValue segment) {
    const uint64_t stream = Number(segment, "stream").value_or(0);
    // Older blocks have no address, but they tile their segment.
    const uint64_t start = Number(segment, "address").value_or(reserved_at_end_);
    const bool is_private = std::ranges::any_of(Items(segment, "segment_pool_id"),
                                                [](PickleValue id) { return id.integer() > 0U; });
    uint64_t offset = 0;
    for (const PickleValue block : Items(segment, "blocks")) {
      FOREBAY_ASSIGN_OR_RETURN(const uint64_t size, Required(block, "size", "a block"));
      const uint64_t address = Number(block, "address").value_or(start + offset);
      offset += size;
      if (is_private && Text(block, "state") == "inactive")
        recording_.source.private_pools_idle_bytes += size;
      // The other active states come after free_requested.
      if (Text(block, "state") != "active_allocated") continue;
      const std::span<const PickleValue> history = Items(block, "history");
      const PickleValue origin = history.empty() ? block : history.front();
      uint64_t bytes = Number(block, "requested_size").value_or(0);
      if (bytes == 0) bytes = Number(origin, "real_size").value_or(size);
      recording_.end_state.push_back(
          {kAlloc,
           address,
           bytes,
           stream,
           {.address = address, .tag = TagOf(block), .stack = StackOf(origin)}});
      streams_.insert(stream);
    }
    reserved_at_end_ += Number(segment, "total_size").value_or(offset);
    return CheckEventCount(recording_.end_state.size(), limits_);
  }

  void ReadAnnotations(uint64_t device) {
    constexpr absl::string_view kProfilerStep = "ProfilerStep#";
    const std::span<const PickleValue> all = Items(pickle_.root(), "external_annotations");
    const bool is_profiled = std::ranges::any_of(all, [&](PickleValue annotation) {
      return absl::StartsWith(Text(annotation, "name"), kProfilerStep);
    });
    for (const PickleValue annotation : all) {
      const std::optional<int64_t> time_ns = TimeNs(annotation);
      if (!time_ns || Number(annotation, "device").value_or(device) != device) continue;
      const absl::string_view name = Text(annotation, "name");
      const bool starts = Text(annotation, "stage") == "START";
      const bool is_step = absl::StartsWith(name, is_profiled ? kProfilerStep : "Optimizer.step#");
      const uint32_t tag = is_step && is_profiled ? 0 : recording_.names.NumberText(name);
      annotations_.push_back({*time_ns, tag, starts, is_step && !starts});
    }
    std::ranges::stable_sort(annotations_, {}, &Annotation::time_ns);
  }

  // Opens and closes the ranges up to this time.
  void PassAnnotations(int64_t time_ns, uint32_t line) {
    for (; passed_ < annotations_.size() && annotations_[passed_].time_ns <= time_ns; ++passed_) {
      const Annotation& annotation = annotations_[passed_];
      if (annotation.starts) {
        open_ranges_.push_back(annotation.name);
      } else if (!open_ranges_.empty()) {
        open_ranges_.pop_back();
      }
      // Annotations outlast the events, which a ring buffer drops.
      if (annotation.ends_step && line > 1) {
        recording_.events.push_back({.kind = kStep, .notes = {.line = line}});
      }
    }
  }

  absl::Status ReadEvents(std::span<const PickleValue> events) {
    FOREBAY_RETURN_IF_ERROR(CheckEventCount(events.size(), limits_));
    // A recording can be told to skip the requests.
    const bool has_requests = std::ranges::any_of(
        events, [&](PickleValue event) { return Text(event, "action") == "free_requested"; });
    free_action_ = has_requests ? "free_requested" : "free_completed";
    recording_.events.push_back({.kind = kReserved});
    uint32_t line = 0;
    for (const PickleValue event : events) {
      if (const absl::Status read = ReadEvent(event, ++line); !read.ok()) {
        return Error(kBadTrace, "event %d: %s", line, read.message());
      }
    }
    PassAnnotations(INT64_MAX, line);
    recording_.AssumeOf(unknown_actions_, "Events of unknown kinds", "They are left out.");
    return absl::OkStatus();
  }

  absl::Status ReadEvent(PickleValue dict, uint32_t line) {
    const absl::string_view action = Text(dict, "action");
    const bool frees = action == free_action_ || action == "free";
    const bool grows = action == "segment_alloc" || action == "segment_map";
    const bool shrinks = action == "segment_free" || action == "segment_unmap";
    if (!frees && !grows && !shrinks && action != "alloc" && action != "oom") {
      unknown_actions_ += action != "free_completed" && action != "snapshot";
      return absl::OkStatus();
    }
    RecordedEvent event{.notes = {.line = line, .time_ns = TimeNs(dict)}};
    const absl::StatusOr<uint64_t> bytes = Required(dict, "size", "it");
    if (!frees) FOREBAY_RETURN_IF_ERROR(bytes.status());
    event.bytes = bytes.value_or(0);
    if (event.notes.time_ns) PassAnnotations(*event.notes.time_ns, line);
    if (grows || shrinks) {
      reserved_growth_ += grows ? event.bytes : -event.bytes;
      recording_.events.push_back({.kind = kReserved, .bytes = reserved_growth_});
      return absl::OkStatus();
    }
    event.stream = Number(dict, "stream");
    streams_.insert(event.stream.value_or(0));
    // A free's frames say who freed, and nothing of who allocated.
    if (!frees) {
      event.notes.stack = StackOf(dict);
      event.notes.tag = TagOf(dict);
    }
    if (action == "oom") {
      recording_.AddFailure(event, {Number(dict, "device_free"), ""});
      return absl::OkStatus();
    }
    event.kind = frees ? kFree : kAlloc;
    FOREBAY_ASSIGN_OR_RETURN(event.id, Required(dict, "addr", "it"));
    event.notes.address = event.id;
    recording_.events.push_back(event);
    return absl::OkStatus();
  }

  uint32_t StackOf(PickleValue dict) { return stacks_.Number(pickle_.Find(dict, "frames")); }

  uint32_t TagOf(PickleValue event) {
    for (const absl::string_view key : {"user_metadata", "category", "compile_context"}) {
      const absl::string_view tag = Text(event, key);
      if (!tag.empty() && tag != "N/A") return recording_.names.NumberText(tag);
    }
    return open_ranges_.empty() ? 0 : open_ranges_.back();
  }

  // The events hold growth since the start, modulo 2^64. The end state turns that into totals.
  void RewindReserved() {
    auto at_start = static_cast<int64_t>(reserved_at_end_ - reserved_growth_);
    for (const RecordedEvent& event : recording_.events) {
      // No total is below 0, even if the end state is missing.
      if (event.kind == kReserved)
        at_start = std::max(at_start, static_cast<int64_t>(-event.bytes));
    }
    uint64_t reserved = 0;
    std::optional<uint64_t>& capacity = recording_.source.capacity_bytes;
    for (RecordedEvent& event : recording_.events) {
      if (event.kind == kReserved) reserved = event.bytes += at_start;
      if (event.kind != kFailure || reserved == 0) continue;
      if (const auto spare = recording_.failures[event.id].device_free_bytes) {
        capacity = reserved + *spare;
      }
    }
    if (capacity) {
      recording_.Assume(
          "The capacity is what PyTorch held when it last ran out of memory, plus what the device "
          "had free.");
    }
    // Without segments or their events, the file says nothing of what was reserved.
    if (at_start == 0 &&
        std::ranges::count(recording_.events, kReserved, &RecordedEvent::kind) == 1)
      recording_.events.erase(recording_.events.begin());
  }

  Pickle& pickle_;
  const TraceLimits& limits_;
  Recording recording_;
  TorchStacks stacks_;
  std::vector<Annotation> annotations_;
  size_t passed_ = 0;
  std::vector<uint32_t> open_ranges_;
  absl::flat_hash_set<uint64_t> streams_;
  absl::string_view free_action_;
  uint64_t reserved_at_end_ = 0;
  uint64_t reserved_growth_ = 0;
  size_t unknown_actions_ = 0;
};

}  // namespace

absl::StatusOr<Recording> ReadTorchSnapshot(ByteSource& source, const ReadOptions& options) {
  FOREBAY_ASSIGN_OR_RETURN(Pickle pickle, Pickle::Load(source, options.limits));
  absl::StatusOr<Recording> recording = SnapshotReader(pickle, options.limits).Read(options.device);
  FOREBAY_RETURN_IF_ERROR(pickle.status());
  return recording;
}

}  // namespace forebay
