#include "allocator/abi/observing.h"

#include "allocator/record/warning.h"
#include "allocator/service/pointers.h"
#include "allocator/service/pool_table.h"

namespace forebay {
namespace {

// Null unless a live block starts there.
ServedPool* LookUp(void* pointer, forebay_block& block) {
  if (ServedPool* const served = pointers::TryDescribe(ToAddress(pointer), block)) return served;
  ServedPool* const served = pointers::FindBlock(ToAddress(pointer), block).value_or(nullptr);
  return block.address == pointer ? served : nullptr;
}

// Returns a line that names the file which now tells of the failure, or nothing.
std::string SaveFailure(const std::string& explanation) {
  const auto naming = [](const char* kind, const std::string& path) {
    return absl::StrFormat("\n  %s: %s. `forebay report` shows from it what held the memory.", kind,
                           path);
  };
  recording::Recorder* const recorder = Observers::recorder();
  if (recorder == nullptr) return "";
  if (!recorder->has_flight()) {
    const std::string trace = recorder->TracePath();
    return trace.empty() ? "\n  Recording: cut short before this failure."
                         : naming("Recording", trace);
  }
  const absl::StatusOr<std::string> path = DumpFlight("", explanation);
  if (path.ok()) return naming("Flight file", *path);
  // A program may run out of memory many times, and each would fail in the same way.
  static constinit std::atomic<bool> has_warned{false};
  if (!has_warned.exchange(true)) {
    recording::Warn({"the flight recording is lost (", path.status().message(), ")."});
  }
  return absl::StrFormat("\n  Flight file: lost (%s).", path.status().message());
}

}  // namespace

void ObserveAllocationInGeneral(ServedPool& asked, forebay_block block, Stream stream) noexcept {
  Observers::Quietly([&] {
    asked.observed().RecordAllocation(block, stream);
    if (!Observers::has_hooks()) return;
    forebay_block found{};
    ServedPool* const owner = LookUp(block.address, found);  // a graph pool may have served it
    (owner != nullptr ? *owner : asked).observed().CallHooks(FOREBAY_EVENT_ALLOCATE, block, stream);
  });
}

void ObserveFreeInGeneral(void* pointer, LiveStream stream) noexcept {
  Observers::Quietly([&] {
    forebay_block block{};
    if (ServedPool* const owner = LookUp(pointer, block)) owner->observed().NoteFree(block, stream);
  });
}

void ObserveUse(void* pointer, Stream stream) noexcept {
  Observers::Quietly([&] {
    forebay_block block{};
    if (ServedPool* const owner = LookUp(pointer, block)) owner->observed().NoteUse(block, stream);
  });
}

std::string ObserveFailure(ServedPool& asked, const Request& request,
                           const std::string& explanation) noexcept {
  std::string line;
  Observers::Quietly([&] {
    asked.observed().RecordFailure(request, explanation);
    line = SaveFailure(explanation);
    asked.observed().CallHooks(FOREBAY_EVENT_OUT_OF_MEMORY, {nullptr, request.bytes, request.tag},
                               request.stream);
  });
  return line;
}

absl::StatusOr<std::string> DumpFlight(std::string path, std::string_view explanation) {
  recording::Recorder* const recorder = Observers::StartedRecorder();
  if (recorder == nullptr || !recorder->has_flight()) {
    return Error(FOREBAY_BAD_OPTION,
                 "no flight recorder is running; set flight=PATH before the first use");
  }
  std::vector<recording::Record> state;
  for (const SharedPool& served : PoolTable::Get().All()) {
    if (served->CheckUsable().ok()) served->observed().AppendState(state);
  }
  return recorder->DumpFlight(std::move(path), std::move(state), explanation);
}

}  // namespace forebay
