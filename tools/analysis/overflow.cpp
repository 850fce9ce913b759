#include "tools/analysis/overflow.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "device/address.h"
#include "policies/options.h"
#include "policies/units.h"
#include "tools/analysis/option_list.h"
#include "tools/analysis/wording.h"

namespace forebay {
namespace {

TargetSpec With(TargetSpec spec, const std::string& option) {
  absl::StrAppend(&spec.options, spec.options.empty() ? "" : ",", option);
  return spec;
}

// The library warns of a device's first overflow. In a trial that the user did not ask for, that
// would be news of a device that they have never heard of.
class MutedWarnings {
 public:
  MutedWarnings() {
    const int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (nowhere < 0) return;
    if (saved_ >= 0) dup2(nowhere, STDERR_FILENO);
    close(nowhere);
  }
  MutedWarnings(const MutedWarnings&) = delete;
  MutedWarnings& operator=(const MutedWarnings&) = delete;
  ~MutedWarnings() {
    if (saved_ < 0) return;
    dup2(saved_, STDERR_FILENO);
    close(saved_);
  }

 private:
  const int saved_ = dup(STDERR_FILENO);
};

// Only a GPU's own memory overflows, and not "host:0" or "cuda:0 pinned".
bool CanOverflow(const std::string& memory) {
  return memory != "cpu" && !absl::StartsWith(memory, "host:") && !absl::StrContains(memory, ' ');
}

uint64_t PeakWithFailure(const Trace& trace) {
  const FatalFailure fatal = FindFatalFailure(trace).value_or(FatalFailure{});
  return std::max(trace.peak_live_bytes, fatal.live_bytes + fatal.request_bytes);
}

}  // namespace

TargetSpec PlacedOnDevice(TargetSpec spec) { return With(std::move(spec), "place=device"); }

TargetSpec OnDeviceAlone(TargetSpec spec) {
  return With(PlacedOnDevice(std::move(spec)), "overflow=0");
}

std::vector<std::string> HostOptionsOf(const TargetSpec& spec) {
  const Options options = ParseOptions(WithInheritedOptions(spec.options)).value_or(Options{});
  std::vector<std::string> names;
  if (AllowsOverflow(options)) names.emplace_back("overflow");
  if (options.place == Location::kHost) names.emplace_back("place=host");
  return names;
}

std::vector<std::string> OverflowNeed::InWords() const {
  const std::string size = FormatSize(bytes);
  if (!is_lower_bound) {
    return {absl::StrCat("With ", size, " of overflow to host memory, the replay completes.")};
  }
  return {absl::StrCat("With ", size,
                       " of overflow to host memory, the replay reaches the end of the file."),
          "That is a lower bound, since the job would have gone on and may have needed more.",
          "Overflow that is not used costs nothing, so the line lets the live data double."};
}

std::string OverflowNeed::Line() const { return "FOREBAY_CONF=" + ShellWord(conf); }

Json OverflowNeed::ToJson() const {
  return {{"bytes", bytes}, {"conf", conf}, {"is_lower_bound", is_lower_bound}};
}

// The allowance decides only whether host pages are refused, and not where a block goes. So a
// replay that is allowed just the peak of one without a bound does all that it did.
absl::StatusOr<std::optional<OverflowNeed>> FindOverflowNeed(const Trace& trace,
                                                             const TargetSpec& spec,
                                                             OverflowTrial trial) {
  if (!CanOverflow(trace.details.device)) return std::nullopt;
  const MutedWarnings muted;
  const absl::StatusOr<std::optional<uint64_t>> peak =
      trial(With(PlacedOnDevice(spec), absl::StrCat("overflow=", spec.sim.host_bytes)));
  if (CodeOf(peak.status()) == FOREBAY_BAD_OPTION) return std::nullopt;
  FOREBAY_RETURN_IF_ERROR(peak.status());
  const uint64_t bytes = RoundUp(peak->value_or(0), kMiB);
  if (bytes == 0) return std::nullopt;
  OptionList options = SplitOptions(WithInheritedOptions(spec.options));
  options.erase("place");
  // A job seldom fails at its very peak, so the bare need would only move the failure a little on.
  const bool is_lower_bound = trace.details.is_cut || EndsAtFailure(trace);
  const uint64_t margin = is_lower_bound ? RoundUp(PeakWithFailure(trace), kMiB) : 0;
  options["overflow"] = absl::StrCat((bytes + margin) / kMiB, "MiB");
  return OverflowNeed{bytes, JoinOptions(options), is_lower_bound};
}

}  // namespace forebay
