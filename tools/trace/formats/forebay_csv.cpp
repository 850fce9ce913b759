#include "tools/trace/formats/forebay_csv.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "tools/trace/csv.h"
#include "tools/trace/formats/csv_syntax.h"
#include "tools/trace/recording.h"
#include "tools/trace/trace_builder.h"

namespace forebay {
namespace {

// A spreadsheet may add these to either end of a comment.
constexpr absl::string_view kCommentPadding = " \t,;\"";

absl::string_view StripPadding(absl::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(kCommentPadding), line.size()));
  return line.substr(0, line.find_last_not_of(kCommentPadding) + 1);
}

absl::string_view TakeWord(absl::string_view& text) {
  const absl::string_view word = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(word.size() + 1, text.size()));
  return word;
}

absl::StatusOr<uint64_t> TakeNumber(absl::string_view& text) {
  const absl::string_view word = TakeWord(text);
  if (uint64_t number = 0; absl::SimpleAtoi(word, &number)) return number;
  return Error(kBadTrace, "the note has %s where it needs a whole number", Quote(word));
}

bool IsName(absl::string_view cell) {
  const auto fits = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("_.:-", c); };
  return absl::ascii_isalpha(cell.front()) && std::ranges::all_of(cell, fits);
}

// A strict file goes straight to the assembler. A recording is gathered, and then reconstructed.
class ForebayCsvReader {
 public:
  ForebayCsvReader(CsvTable& table, LineReader& lines, CsvDialect dialect,
                   const TraceLimits& limits)
      : table_(table), lines_(lines), dialect_(dialect), limits_(limits), assembler_(limits) {}

  absl::StatusOr<Trace> Read() && {
    recording_.source.format = dialect_.is_recording ? "CSV recording" : "Forebay CSV";
    const absl::Status read = table_.ReadRows(
        lines_, [&] { return ReadRow(); }, [&](absl::string_view line) { return ReadNote(line); });
    if (!dialect_.is_recording) {
      FOREBAY_RETURN_IF_ERROR(read);
      return std::move(assembler_).Finish(std::move(recording_.source), recording_.names);
    }
    FOREBAY_RETURN_IF_ERROR(table_.ForgiveCutRow(read, recording_.source));
    recording_.sort_by_time = true;
    return Reconstruct(std::move(recording_), limits_);
  }

 private:
  absl::Status ReadRow() {
    const absl::string_view name = table_.Cell(csv::kOp);
    const auto* const op = std::ranges::find_if(
        csv::kOpNames, [&](absl::string_view each) { return absl::EqualsIgnoreCase(each, name); });
    if (op == csv::kOpNames.end()) {
      return Error(kBadTrace, "op %s is not alloc, free, use, sync or step", Quote(name));
    }
    TraceRow row;
    row.op = static_cast<TraceOp>(op - csv::kOpNames.begin());
    row.notes.line = lines_.line_number();
    FOREBAY_ASSIGN_OR_RETURN(row.id, Label(csv::kId));
    FOREBAY_ASSIGN_OR_RETURN(row.stream, Label(csv::kStream));
    FOREBAY_ASSIGN_OR_RETURN(row.bytes, table_.OptionalNumber(csv::kBytes));
    if (dialect_.is_versioned) FOREBAY_RETURN_IF_ERROR(ReadDetails(row.notes));
    return dialect_.is_recording ? Record(row) : builder_.Add(row);
  }

  // An id or a stream. Numbers get one spelling, so that 7 and 7.0 are the same.
  absl::StatusOr<std::string> Label(csv::Column column) const {
    const absl::string_view cell = table_.Cell(column);
    if (IsMissing(cell)) return "";
    if (IsName(cell)) return std::string(cell);
    FOREBAY_ASSIGN_OR_RETURN(const uint64_t number, table_.Number(column));
    return absl::StrCat(number);
  }

  absl::Status ReadDetails(EventNotes& notes) {
    FOREBAY_ASSIGN_OR_RETURN(const auto time_ns, table_.OptionalNumber(csv::kTime));
    if (time_ns) notes.time_ns = std::min<uint64_t>(*time_ns, INT64_MAX);
    FOREBAY_ASSIGN_OR_RETURN(const auto address, table_.OptionalNumber(csv::kAddress));
    notes.address = address.value_or(0);
    FOREBAY_ASSIGN_OR_RETURN(const std::string tag, csv::Unescape(table_.Cell(csv::kTag)));
    notes.tag = recording_.names.NumberText(tag);
    FOREBAY_ASSIGN_OR_RETURN(const auto stack, table_.OptionalNumber(csv::kStack));
    FOREBAY_ASSIGN_OR_RETURN(notes.stack, FindFrame(stack.value_or(0)));
    return absl::OkStatus();
  }

  absl::Status Record(const TraceRow& row) {
    using enum RecordedEvent::Kind;
    constexpr RecordedEvent::Kind kKinds[] = {kAlloc, kFree, kUse, kSync, kStep};
    RecordedEvent event{.kind = kKinds[static_cast<size_t>(row.op)],
                        .id = NumberLabel(row.id),
                        .bytes = row.bytes.value_or(0),
                        .notes = row.notes};
    if (row.id.empty() && event.kind != kSync && event.kind != kStep) {
      return Error(kBadTrace, "the row has no id");
    }
    if (event.kind == kAlloc && !row.bytes) return Error(kBadTrace, "the alloc has no bytes");
    if (!row.stream.empty()) event.stream = NumberLabel(row.stream);
    recording_.events.push_back(event);
    return absl::OkStatus();
  }

  uint64_t NumberLabel(const std::string& label) {
    return labels_.try_emplace(label, labels_.size()).first->second;
  }

  absl::Status ReadNote(absl::string_view line) {
    absl::string_view rest = StripPadding(line);
    if (!dialect_.is_versioned || TakeWord(rest) != csv::kNoteMark) return absl::OkStatus();
    const absl::string_view kind = TakeWord(rest);
    if (kind == "frame") return ReadFrame(rest);
    if (kind == "reserved") return ReadReserved(rest);
    if (kind == "oom") return ReadFailure(rest);
    TraceSource& source = recording_.source;
    if (kind == "cut") {
      source.is_cut = true;
    } else if (kind == "capacity") {
      FOREBAY_ASSIGN_OR_RETURN(source.capacity_bytes, TakeNumber(rest));
      if (!absl::SimpleAtoi(TakeWord(rest), &source.private_pools_idle_bytes))
        source.private_pools_idle_bytes = 0;
    } else if (kind == "live_at_start") {
      FOREBAY_ASSIGN_OR_RETURN(source.live_at_start, TakeNumber(rest));
    } else if (std::string* text = TextOf(kind, source)) {
      FOREBAY_ASSIGN_OR_RETURN(*text, csv::Unescape(rest));
      // Commands print these as their own words.
      std::ranges::replace_if(*text, std::not_fn(absl::ascii_isprint), '?');
    } else {
      return Error(kBadTrace, "version %d has no note %s", csv::kVersion, Quote(kind));
    }
    return absl::OkStatus();
  }

  static std::string* TextOf(absl::string_view kind, TraceSource& source) {
    if (kind == "format") return &source.format;
    if (kind == "device") return &source.device;
    if (kind == "had_device") return &source.devices.emplace_back();
    if (kind == "assumed") return &source.assumptions.emplace_back();
    return nullptr;
  }

  absl::Status ReadFrame(absl::string_view rest) {
    FOREBAY_ASSIGN_OR_RETURN(const uint64_t number, TakeNumber(rest));
    FOREBAY_ASSIGN_OR_RETURN(const uint32_t caller, TakeFrame(rest));
    FOREBAY_ASSIGN_OR_RETURN(const std::string text, csv::Unescape(rest));
    Names& names = recording_.names;
    if (frames_.emplace(number, names.NumberFrame(caller, names.NumberText(text))).second) {
      return absl::OkStatus();
    }
    return Error(kBadTrace, "frame %d is already defined", number);
  }

  absl::Status ReadReserved(absl::string_view rest) {
    FOREBAY_ASSIGN_OR_RETURN(const uint64_t bytes, TakeNumber(rest));
    uint64_t overflow = 0;
    if (!rest.empty()) {
      FOREBAY_ASSIGN_OR_RETURN(overflow, TakeNumber(rest));
    }
    if (dialect_.is_recording) {
      recording_.events.push_back({.kind = RecordedEvent::Kind::kReserved, .bytes = bytes});
      if (std::exchange(overflow_bytes_, overflow) != overflow) {
        recording_.events.push_back({.kind = RecordedEvent::Kind::kOverflow, .bytes = overflow});
      }
    } else {
      assembler_.NoteReserved(bytes);
      assembler_.NoteOverflow(overflow);
    }
    return absl::OkStatus();
  }

  absl::Status ReadFailure(absl::string_view rest) {
    TraceDetails::Failure failure;
    FOREBAY_ASSIGN_OR_RETURN(failure.bytes, TakeNumber(rest));
    const std::string stream(TakeWord(rest));
    FOREBAY_ASSIGN_OR_RETURN(failure.stack, TakeFrame(rest));
    if (absl::StartsWith(rest, "-")) {
      TakeWord(rest);
    } else {
      FOREBAY_ASSIGN_OR_RETURN(failure.device_free_bytes, TakeNumber(rest));
    }
    FOREBAY_ASSIGN_OR_RETURN(failure.explanation, csv::Unescape(rest));
    if (dialect_.is_recording) {
      recording_.AddFailure({.bytes = failure.bytes,
                             .stream = NumberLabel(stream),
                             .notes = {.stack = failure.stack}},
                            {failure.device_free_bytes, failure.explanation});
    } else {
      FOREBAY_ASSIGN_OR_RETURN(failure.stream, assembler_.NumberStream(stream));
      assembler_.NoteFailure(std::move(failure));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<uint32_t> TakeFrame(absl::string_view& text) const {
    FOREBAY_ASSIGN_OR_RETURN(const uint64_t number, TakeNumber(text));
    return FindFrame(number);
  }

  absl::StatusOr<uint32_t> FindFrame(uint64_t number) const {
    if (const auto found = frames_.find(number); found != frames_.end()) return found->second;
    if (dialect_.is_recording) return 0;
    return Error(kBadTrace, "frame %d is not defined above", number);
  }

  CsvTable& table_;
  LineReader& lines_;
  const CsvDialect dialect_;
  const TraceLimits& limits_;
  Recording recording_;  // a strict file uses only its source and names
  TraceAssembler assembler_;
  TraceBuilder builder_{assembler_};
  absl::flat_hash_map<std::string, uint64_t> labels_{
      {"0", 0}};                                            // 0 is the stream of a row with none
  absl::flat_hash_map<uint64_t, uint32_t> frames_{{0, 0}};  // the file's numbers to ours
  uint64_t overflow_bytes_ = 0;                             // as of the latest note
};

}  // namespace

absl::Status CsvDialect::ReadComment(absl::string_view line) {
  if (!absl::StrContains(line, csv::kSignature)) return absl::OkStatus();
  const std::vector<absl::string_view> words =
      absl::StrSplit(line, absl::ByAnyChar(absl::StrCat("#", kCommentPadding)), absl::SkipEmpty());
  if (words.size() < 2 || words[0] != csv::kSignature) return absl::OkStatus();
  absl::string_view version = words[1];
  if (!absl::ConsumePrefix(&version, "version=")) return absl::OkStatus();
  if (version != absl::StrCat(csv::kVersion)) {
    return Error(kBadTrace, "the trace has version %s, and this Forebay reads only version %d",
                 Quote(version), csv::kVersion);
  }
  is_versioned = true;
  is_recording = std::ranges::count(words, "recording") > 0;
  return absl::OkStatus();
}

CsvColumns CsvDialect::Columns() const {
  const std::span<const absl::string_view> all = csv::kColumnNames;
  return {is_versioned ? all : all.first(csv::kPlainColumns), csv::kPlainColumns, "alloc"};
}

absl::StatusOr<Trace> ReadForebayCsv(CsvTable& table, LineReader& lines, CsvDialect dialect,
                                     const TraceLimits& limits) {
  return ForebayCsvReader(table, lines, dialect, limits).Read();
}

}  // namespace forebay
