#include "tools/analysis/setup.h"

#include "tools/analysis/failure.h"
#include "tools/analysis/option_list.h"

namespace forebay {

ReplaySetup WithBoundsCountedOnce(ReplaySetup setup, const Trace& trace) {
  const std::optional<FatalFailure> failure = FindFatalFailure(trace);
  const std::optional<uint64_t> room =
      failure ? failure->device_room_bytes : trace.details.capacity_bytes;
  if (!trace.details.IsForebaysOwn() || !room || setup.capacity_bytes.value_or(*room) != room) {
    return setup;
  }
  const OptionList of_flags = SplitOptions(setup.target.options);
  OptionList lifted;
  for (const auto& [name, value] : SplitOptions(WithInheritedOptions(""))) {
    if (of_flags.contains(name)) continue;
    // A limit that is a size does no harm twice.
    if (name == "limit" && value.ends_with('%')) lifted.emplace(name, "none");
    // These depend on what is free, so a file counts them only at a failure.
    if (failure && (name == "headroom" || name == "reserve_fraction")) lifted.emplace(name, "0");
  }
  setup.target.overrides = JoinOptions(lifted);
  return setup;
}

}  // namespace forebay
