// Hooks, steps and the flight recorder.
#include "allocator/abi/boundary.h"
#include "allocator/abi/observing.h"

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

forebay_status forebay_add_event_hook(forebay_event_hook hook, void* context) {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(hook);
    return Observers::AddHook(hook, context);
  });
}

forebay_status forebay_remove_event_hook(forebay_event_hook hook, void* context) {
  return Guard([&] { return Observers::RemoveHook(hook, context); });
}

void forebay_step() {
  if (recording::Recorder* const recorder = Observers::recorder()) {
    Observers::Quietly([&] { recorder->EndStep(); });
  }
}

forebay_status forebay_dump_flight(const char* path) {
  return Guard([&] { return DumpFlight(path != nullptr ? path : "").status(); });
}
