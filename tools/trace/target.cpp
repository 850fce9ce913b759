#include "tools/trace/target.h"

#include <cstdlib>

namespace forebay {

absl::Status FromApi(forebay_status status) {
  return status == FOREBAY_OK ? absl::OkStatus() : MakeError(status, forebay_last_error());
}

std::string WithInheritedOptions(const std::string& options) {
  const char* const variable = std::getenv("FOREBAY_CONF");  // NOLINT(concurrency-mt-unsafe)
  const std::string inherited = variable != nullptr ? variable : "";
  return inherited + (inherited.empty() || options.empty() ? "" : ",") + options;
}

absl::StatusOr<Target> Target::Open(const TargetSpec& spec) {
  Target target;
  if (spec.simulated()) {
    FOREBAY_RETURN_IF_ERROR(
        FromApi(forebay_sim_create(&spec.sim, sizeof spec.sim, &target.device_)));
    target.owned_.reset(target.device_);
  } else {
    FOREBAY_RETURN_IF_ERROR(FromApi(forebay_find_device(spec.device.c_str(), &target.device_)));
  }
  // A real device refuses options once it has a pool, and may be opened again without any.
  // FOREBAY_CONF may still ask for a recording, from the run that made the trace.
  std::string options = (spec.simulated() ? "record=none,flight=none," : "") + spec.options;
  if (!spec.overrides.empty()) options += "," + spec.overrides;
  // Nobody else could free memory here, and a search would sit out the wait in each failing trial.
  if (spec.simulated() && !spec.has_threads) options += ",wait_for_memory_ms=0";
  if (!options.empty()) {
    FOREBAY_RETURN_IF_ERROR(FromApi(forebay_configure(target.device_, options.c_str())));
  }
  return target;
}

}  // namespace forebay
