#include "tools/trace/formats/forebay_recording.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "allocator/record/format.h"

namespace forebay {
namespace {

using recording::Op;
using recording::Record;

constexpr const char* kEndsInsideARecord =
    "The recording is cut short, as by a full disk or a limit on a file's size. What the program "
    "did after that is not known.";

// Turns a file's bytes into records.
class RecordDecoder {
 public:
  RecordDecoder(ByteSource& source, uint8_t version, const TraceLimits& limits)
      : source_(source), last_op_(recording::LastOpOf(version)), limits_(limits) {}

  // False at the end of the file. That comes inside a record if the recording was cut short.
  absl::StatusOr<bool> Next() {
    constexpr size_t kMostRecordBytes = 71;
    const absl::string_view ahead = source_.Peek(kMostRecordBytes);
    if (ahead.empty()) return false;
    const auto op = static_cast<Op>(ahead.front());
    if (op < Op::kAlloc || op > last_op_) return Damaged("no record starts with it");
    size_t used = 1;
    std::array<uint64_t, 7> numbers{};
    for (uint64_t& number : numbers) {
      for (int shift = 0, more = 1; more != 0; shift += 7) {
        if (shift > 63) return Damaged("a number is too long");
        if (used == ahead.size()) return Cut();
        const auto byte = static_cast<uint8_t>(ahead[used++]);
        number |= uint64_t{byte & 0x7fU} << shift;
        more = byte & 0x80;
      }
    }
    const auto [time, address, stream, bytes, memory, tag, stack] = numbers;
    if (std::max(memory, tag) > UINT16_MAX || stack > UINT32_MAX ||
        (HasText(op) && bytes > limits_.string_bytes)) {
      return Damaged("a number is too large");
    }
    record_ = {.op = op,
               .time = recording::FromDifference(time, record_.time),
               .address = recording::FromDifference(address, record_.address),
               .stream = recording::FromDifference(stream, record_.stream),
               .bytes = bytes,
               .memory = static_cast<uint16_t>(memory),
               .tag = static_cast<uint16_t>(tag),
               .stack = static_cast<uint32_t>(stack)};
    source_.Skip(used);
    const size_t length = HasText(op) ? bytes : 0;
    text_ = source_.Peek(length).substr(0, length);
    if (text_.size() < length) return Cut();
    source_.Skip(length);
    return true;
  }

  const Record& record() const { return record_; }
  absl::string_view text() const { return text_; }
  bool was_cut() const { return was_cut_; }

  absl::Status Damaged(const char* how) const {
    return Error(kBadTrace, "the recording is damaged at byte %d: %s", source_.position(), how);
  }

 private:
  bool Cut() {
    was_cut_ = true;
    return false;
  }

  ByteSource& source_;
  const Op last_op_;
  const TraceLimits& limits_;
  Record record_;
  absl::string_view text_;
  bool was_cut_ = false;
};

// Sorts the records by memory, since the one to read is known only at the end.
class RecordSorter {
 public:
  using enum RecordedEvent::Kind;

  RecordSorter(ByteSource& source, uint8_t version, const ReadOptions& options)
      : decoder_(source, version, options.limits), options_(options) {}

  absl::StatusOr<Recording> Read() && {
    for (size_t count = 1;; ++count) {
      FOREBAY_ASSIGN_OR_RETURN(const bool more, decoder_.Next());
      if (!more) return Choose(decoder_.was_cut() ? kEndsInsideARecord : "");
      // A long run makes such a file, and its user has no way to split it.
      if (count > options_.limits.lines) {
        return Choose(
            absl::StrFormat("The recording is cut short at the limit of %d events. The rest of the "
                            "file is not read.",
                            options_.limits.lines));
      }
      FOREBAY_RETURN_IF_ERROR(Take(decoder_.record(), static_cast<uint32_t>(count)));
    }
  }

 private:
  struct Memory {
    std::string name;
    std::string options;
    Recording recording;
    uint64_t reserved_bytes = 0;
    bool is_used = false;

    // A GPU's own memory is what a user is after.
    int Rank() const {
      return static_cast<int>(absl::StartsWith(name, "host:")) +
             (absl::StrContains(name, ' ') ? 2 : 0);
    }
  };

  absl::Status Take(const Record& record, uint32_t number) {
    if (record.stack >= stacks_.size()) return decoder_.Damaged("a call stack is not defined");
    if (HasText(record.op)) {
      Define(record);
    } else if (record.op == Op::kEnd) {
      has_end_state_ = true;
    } else if (record.op == Op::kStep) {
      EndStep(record, number);
    } else if (Memory* const memory = OwnerOf(record)) {
      Add(record, number, *memory);
    }
    return absl::OkStatus();
  }

  // A memory that the step did not touch gets no mark, or one that is used once would get them all.
  void EndStep(const Record& record, uint32_t number) {
    for (Memory* const memory : std::exchange(used_in_step_, {})) {
      memory->recording.events.push_back(
          {.kind = kStep,
           .notes = {.line = number, .time_ns = static_cast<int64_t>(record.time & INT64_MAX)}});
    }
  }

  void Define(const Record& record) {
    const absl::string_view text = decoder_.text();
    if (record.op == Op::kMemoryName) {
      memories_[record.memory].name = std::string(text.substr(0, kMostTextBytes));
    } else if (record.op == Op::kTagName) {
      tags_[record.tag] = record.tag == 0 ? 0 : names_.NumberText(text);
    } else if (record.op == Op::kFrame) {
      stacks_.push_back(names_.NumberFrame(stacks_[record.stack], names_.NumberText(text)));
    } else if (record.op == Op::kOptions) {
      memories_[record.memory].options = std::string(text.substr(0, kMostTextBytes / 2));
    } else if (last_to_fail_ != nullptr) {
      last_to_fail_->recording.failures.back().explanation = std::string(text);
    }
  }

  // Null for the free of a block that is older than the recording, if it says no more.
  Memory* OwnerOf(const Record& record) {
    if (record.op == Op::kFree || record.op == Op::kFreeOn) {
      if (const auto owner = owners_.extract(record.address)) return owner.mapped();
      unknown_frees_ += record.bytes == 0 ? 1 : 0;
      if (record.bytes == 0) return nullptr;
    }
    Memory* const memory = &memories_[record.memory];
    if (record.op == Op::kAlloc) owners_[record.address] = memory;
    return memory;
  }

  void Add(const Record& record, uint32_t number, Memory& memory) {
    Recording& into = memory.recording;
    RecordedEvent event{.id = record.address,
                        .bytes = record.bytes,
                        .stream = record.stream,
                        .notes = {.line = number,
                                  .time_ns = static_cast<int64_t>(record.time & INT64_MAX),
                                  .address = record.address,
                                  .tag = tags_[record.tag],
                                  .stack = stacks_[record.stack]}};
    memory.is_used |=
        record.op != Op::kCapacity && record.op != Op::kReserved && record.op != Op::kOverflow;
    switch (record.op) {
      case Op::kCapacity:
        if (record.bytes > 0) into.source.capacity_bytes = record.bytes;
        return;
      case Op::kLive:
        into.end_state.push_back(event);
        return;
      case Op::kFailure: {
        const uint64_t capacity = into.source.capacity_bytes.value_or(0);
        into.AddFailure(event, {capacity - std::min(capacity, memory.reserved_bytes), ""});
        last_to_fail_ = &memory;
        return;
      }
      case Op::kReserved:
        event.kind = kReserved;
        memory.reserved_bytes = record.bytes;
        break;
      case Op::kOverflow:
        event.kind = kOverflow;
        break;
      case Op::kUse:
        event.kind = kUse;
        break;
      case Op::kFree:
        event.stream.reset();
        [[fallthrough]];
      case Op::kFreeOn:
        event.kind = kFree;
        break;
      default:
        break;
    }
    into.events.push_back(event);
    used_in_step_.insert(&memory);
  }

  // `how_cut` is a sentence for the user, or empty if the recording is whole.
  absl::StatusOr<Recording> Choose(const std::string& how_cut) {
    std::vector<Memory*> used;
    for (auto& [number, memory] : memories_) {
      if (memory.is_used) used.push_back(&memory);
    }
    if (used.empty()) {
      return Error(kBadTrace, "the recording %s",
                   how_cut.empty() ? "has no allocation" : "is cut short before any allocation");
    }
    std::ranges::stable_sort(
        used, {}, [&](const Memory* each) { return each == last_to_fail_ ? -1 : each->Rank(); });
    TraceSource source;
    source.format = has_end_state_ ? "Forebay flight recording" : "Forebay recording";
    for (const Memory* memory : used) source.devices.push_back(memory->name);
    FOREBAY_RETURN_IF_ERROR(ChooseDevice(options_.device, source));

    Memory& memory = *used[ChosenDevice(source)];
    Recording chosen = std::move(memory.recording);
    source.capacity_bytes = chosen.source.capacity_bytes;
    chosen.source = std::move(source);
    chosen.names = std::move(names_);
    if (!memory.options.empty()) {
      chosen.Assume("The run had " + memory.options + ". A replay has that only if it is given.");
    }
    chosen.source.is_cut = !how_cut.empty();
    if (chosen.source.is_cut) chosen.Assume(how_cut);
    chosen.AssumeOf(unknown_frees_, "Frees of blocks that are older than the recording",
                    "Their sizes are not known, so they are left out.");
    return chosen;
  }

  RecordDecoder decoder_;
  const ReadOptions& options_;
  Names names_;
  std::vector<uint32_t> stacks_{0};  // the file's numbers to those of `names_`
  absl::flat_hash_map<uint16_t, uint32_t> tags_;
  std::map<uint16_t, Memory> memories_;
  absl::flat_hash_map<uint64_t, Memory*> owners_;  // of live blocks, by address
  absl::flat_hash_set<Memory*> used_in_step_;
  Memory* last_to_fail_ = nullptr;
  size_t unknown_frees_ = 0;
  bool has_end_state_ = false;
};

}  // namespace

bool LooksLikeForebayRecording(absl::string_view start) {
  return std::string_view(start.data(), start.size()).starts_with(recording::kMagic);
}

absl::StatusOr<Recording> ReadForebayRecording(ByteSource& source, const ReadOptions& options) {
  source.Skip(recording::kMagic.size());
  const absl::string_view rest = source.Peek();
  if (rest.empty()) return Error(kBadTrace, "the recording is cut short before any allocation");
  const auto version = static_cast<uint8_t>(rest.front());
  if (version < recording::kOldestVersion || version > recording::kVersion) {
    return Error(kBadTrace,
                 "the recording is of version %d, and this Forebay reads versions %d to %d",
                 version, recording::kOldestVersion, recording::kVersion);
  }
  source.Skip(1);
  return RecordSorter(source, version, options).Read();
}

}  // namespace forebay
