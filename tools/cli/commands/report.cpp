// forebay report: writes a page that shows where a trace's memory went.
#include "tools/analysis/report/report.h"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "policies/units.h"
#include "tools/analysis/failure.h"
#include "tools/analysis/wording.h"
#include "tools/cli/commands/all.h"
#include "tools/cli/job_reader.h"
#include "tools/cli/output_file.h"
#include "tools/cli/progress.h"
#include "tools/cli/text.h"
#include "tools/cli/trace_input.h"

namespace forebay::cli {
namespace {

constexpr Operands kTraces = {
    SIZE_MAX, " TRACE...", "a trace file", "trace files",
    "TRACE is a Forebay trace, a PyTorch snapshot or profile, an RMM log or a minimalloc file,\n"
    "plain or gzipped, or - for standard input. Of several, such as those of a job's ranks, the\n"
    "report is about the one that failed.\n"};

std::string InColumns(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    text += "    ";
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      absl::StrAppend(&text, row[i], std::string(widths[i] + 2 - row[i].size(), ' '));
    }
    absl::StrAppend(&text, row.back(), "\n");
  }
  return text;
}

class ReportCommand final : public Command {
 public:
  void AddFlags(Flags& flags) override {
    input_.AddFlag(flags);
    flags.Add({"--output,--o", "FILE", "Or -o. The page to write."}, output_path_);
    flags.Add({"--moment", "N", "Open the address map after exactly this many events."}, moment_,
              Integer{0, 1'000'000'000});
    flags.Add({"--device_size", "SIZE",
               "The memory of the GPU that the job ran on, which a snapshot does not give."},
              device_bytes_, ParseSize);
    AddReplayFlags(flags, setup_);
  }

  absl::Status Prepare(const Invocation& invocation) override {
    for (const std::string& operand : invocation.operands) paths_.push_back(TracePath(operand));
    return CheckReplayFlags(invocation.flags, setup_.target);
  }

  absl::StatusOr<Output> Run() override {
    if (IsStandardOutput(output_path_)) {
      return Error(FOREBAY_INVALID_ARGUMENT,
                   "report needs a file to write, such as -o report.html");
    }
    for (const std::string& path : paths_) {
      if (std::error_code unknown; std::filesystem::equivalent(path, output_path_, unknown)) {
        return Error(FOREBAY_INVALID_ARGUMENT, "-o %s would overwrite the trace", output_path_);
      }
    }
    Progress progress;
    JobReader job(input_.device(), progress);
    FOREBAY_RETURN_IF_ERROR(job.Read(paths_));
    const Trace& trace = job.trace();
    if (moment_ > trace.events.size()) {
      return Error(FOREBAY_INVALID_ARGUMENT, "--moment %d is past the trace's %s", *moment_,
                   Counted(trace.events.size(), "event"));
    }
    if (const std::optional<FatalFailure> failure = FindFatalFailure(trace);
        failure && device_bytes_ && failure->device_room_bytes > device_bytes_) {
      return Error(FOREBAY_INVALID_ARGUMENT, "--device_size is %s, but the run had %s",
                   FormatSize(*device_bytes_), FormatSize(failure->device_room_bytes.value_or(0)));
    }
    const auto show = std::bind_front(&Progress::Show, &progress);
    const report::Context context{job.path(), moment_, device_bytes_, job.LeadFirst()};
    FOREBAY_ASSIGN_OR_RETURN(report::Report made, report::MakeReport(trace, context, setup_, show));
    FOREBAY_RETURN_IF_ERROR(
        WriteOutput(output_path_, job.path(), [&](WritePart write) { write(made.page); }));
    made.summary["output"] = output_path_;
    // A job that does not fit is what a report is for, so that is no failure.
    return Output{ToText(made.verdict), made.summary};
  }

 private:
  std::string ToText(const report::Verdict& verdict) const {
    std::string text = verdict.headline + "\n";
    for (const report::Answer& answer : verdict.answers) {
      absl::StrAppend(&text, "\n", answer.question, "\n",
                      Wrapped(absl::StrJoin(answer.sentences, " ")));
      if (!answer.verbatim.empty()) text += Indented(answer.verbatim, 4);
      if (!answer.table.empty()) text += InColumns(answer.table);
    }
    text += "\nAssumed\n";
    for (const std::string& assumption : verdict.assumptions) text += Wrapped(assumption);
    return Printable(absl::StrCat(text, "\nWrote ", output_path_, "\n"));
  }

  TraceInput input_;
  std::vector<std::string> paths_;
  std::optional<uint64_t> device_bytes_;
  ReplaySetup setup_;
  std::string output_path_;
  std::optional<report::Moment> moment_;
};

}  // namespace

const CommandInfo kReport = {"report", kTraces,
                             "Write a page that shows where the memory went, and why it ran out.",
                             "snapshot.pickle -o report.html", Make<ReportCommand>};

}  // namespace forebay::cli
