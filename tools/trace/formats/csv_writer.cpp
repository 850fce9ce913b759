#include "tools/trace/formats/csv_writer.h"

#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tools/trace/formats/csv_syntax.h"

namespace forebay {
namespace {

class CsvWriter {
 public:
  CsvWriter(const Trace& trace, absl::FunctionRef<void(absl::string_view)> write)
      : trace_(trace), details_(trace.details), write_(write), ids_(trace.slots) {
    if (!details_.times_ns.empty()) columns_.push_back(csv::kTime);
    if (!details_.addresses.empty()) columns_.push_back(csv::kAddress);
    if (!details_.tags.empty()) columns_.push_back(csv::kTag);
    if (!details_.stacks.empty()) columns_.push_back(csv::kStack);
  }

  void Write() && {
    write_(absl::StrCat("# ", csv::kSignature, " version=", csv::kVersion, "\n"));
    WriteRow([](csv::Column column) { return csv::kColumnNames[column]; });
    WriteSource();
    for (size_t frame = 1; frame < details_.frames.size(); ++frame) {
      const auto& [caller, text] = details_.frames[frame];
      WriteNote(absl::StrCat("frame ", frame, " ", caller), text);
    }
    for (size_t event = 0; event < trace_.events.size(); ++event) {
      WriteNotesBefore(event);
      const TraceEvent& row = trace_.events[event];
      if (row.op == TraceOp::kAlloc) ids_[row.slot] = ++allocations_;
      WriteRow([&](csv::Column column) { return Cell(event, column); });
    }
    WriteNotesBefore(trace_.events.size());
  }

 private:
  void WriteSource() {
    WriteNote("format", details_.format);
    if (!details_.device.empty()) WriteNote("device", details_.device);
    for (const std::string& device : details_.devices) WriteNote("had_device", device);
    for (const std::string& sentence : details_.assumptions) WriteNote("assumed", sentence);
    if (details_.is_cut) WriteNote("cut");
    if (const uint64_t idle = details_.private_pools_idle_bytes; details_.capacity_bytes) {
      WriteNote(absl::StrCat("capacity ", *details_.capacity_bytes),
                idle > 0 ? absl::StrCat(idle) : "");
    }
    if (details_.live_at_start) WriteNote(absl::StrCat("live_at_start ", details_.live_at_start));
  }

  void WriteNotesBefore(size_t event) {
    for (; !reserved_.empty() && reserved_[0].event <= event; reserved_ = reserved_.subspan(1)) {
      // The first readers of version 1 refuse a note that they do not know, but skip a further
      // word.
      const uint64_t overflow = reserved_[0].overflow_bytes;
      WriteNote(absl::StrCat("reserved ", reserved_[0].bytes),
                overflow > 0 ? absl::StrCat(overflow) : "");
    }
    for (; !failures_.empty() && failures_[0].event <= event; failures_ = failures_.subspan(1)) {
      const TraceDetails::Failure& failure = failures_[0];
      const std::optional<uint64_t> spare = failure.device_free_bytes;
      WriteNote(absl::StrCat("oom ", failure.bytes, " ", failure.stream, " ", failure.stack, " ",
                             spare ? absl::StrCat(*spare) : "-"),
                failure.explanation);
    }
  }

  void WriteNote(absl::string_view start, absl::string_view text = "") {
    write_(absl::StrCat(csv::kNoteMark, " ", start, text.empty() ? "" : " ",
                        csv::Escape(text, csv::Place::kNote), "\n"));
  }

  void WriteRow(const auto& cell_of) {
    line_.clear();
    for (const csv::Column column : columns_) absl::StrAppend(&line_, cell_of(column), ",");
    line_.back() = '\n';
    write_(line_);
  }

  std::string Cell(size_t event, csv::Column column) const {
    const auto& [op, stream, slot, bytes] = trace_.events[event];
    const bool allocates = op == TraceOp::kAlloc;
    const auto only_if = [](bool condition, const absl::AlphaNum& cell) {
      return condition ? absl::StrCat(cell) : "";
    };
    switch (column) {
      case csv::kOp:
        return std::string(csv::kOpNames[static_cast<size_t>(op)]);
      case csv::kId:
        return only_if(op != TraceOp::kSync && op != TraceOp::kStep, ids_[slot]);
      case csv::kBytes:
        return only_if(allocates, bytes);
      case csv::kStream:
        return only_if(allocates || op == TraceOp::kUse, stream);
      case csv::kTime:
        return absl::StrCat(details_.times_ns[event]);
      case csv::kAddress:
        return allocates ? absl::StrCat("0x", absl::Hex(details_.addresses[event])) : "";
      case csv::kTag:
        return csv::Escape(details_.tag_names[details_.tags[event]], csv::Place::kCell);
      case csv::kStack:
        return only_if(allocates, details_.stacks[event]);
    }
    return "";
  }

  const Trace& trace_;
  const TraceDetails& details_;
  absl::FunctionRef<void(absl::string_view)> write_;
  std::vector<csv::Column> columns_ = {csv::kOp, csv::kId, csv::kBytes, csv::kStream};
  std::vector<size_t> ids_;  // by slot
  size_t allocations_ = 0;
  std::span<const TraceDetails::Reserved> reserved_ = details_.reserved;  // not yet written
  std::span<const TraceDetails::Failure> failures_ = details_.failures;   // likewise
  std::string line_;
};

}  // namespace

void WriteCsv(const Trace& trace, absl::FunctionRef<void(absl::string_view line)> write) {
  CsvWriter(trace, write).Write();
}

}  // namespace forebay
