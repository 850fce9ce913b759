// The service's part in debug mode: finding a pointer's debugger, the streams' promises, and exit.
#include <unistd.h>

#include "allocator/service/service.h"

namespace forebay {
namespace {

// The process that began debugging, or 0. Its forked children would report its blocks as leaks.
constinit std::atomic<pid_t> debugged_process{0};

// A library's destructors run after those of the program that uses it.
[[gnu::destructor]] void ReportLeaksAtExit() { Service::ReportLeaks(); }

}  // namespace

void Service::NoteDebugging() {
  pid_t none = 0;
  debugged_process.compare_exchange_strong(none, getpid());
}

void Service::CheckAtExit() {
  if (debugged_process != getpid()) return;
  for (const SharedPool& served : Get().AllPools()) {
    if (served->pool.settings().debug.writes_memory()) served->debugger->CheckAll().IgnoreError();
  }
}

void Service::ReportLeaks() {
  if (debugged_process != getpid()) return;
  for (const SharedPool& served : Get().AllPools()) {
    if (served->pool.settings().debug.leak_report) served->debugger->ReportLeaks();
  }
}

SharedPool Service::DebuggedAt(Address address) {
  if (debugged_process == 0) return nullptr;
  for (const SharedPool& served : AllPools()) {
    if (served->debugger == nullptr || served->pool.abandoned() ||
        !served->debugger->Knows(address))
      continue;
    served->device->CheckStreams(*served);
    return served;
  }
  return nullptr;
}

bool Service::HasAbandonedDebugger() {
  return debugged_process != 0 && std::ranges::any_of(AllPools(), [](const SharedPool& served) {
           return served->debugger != nullptr && served->pool.abandoned();
         });
}

absl::StatusOr<Address> Service::InPool(Address address) {
  const SharedPool debugged = DebuggedAt(address);
  return debugged != nullptr ? debugged->debugger->InPool(address) : address;
}

// Under the mutex no stream is unregistered. A driver may crash on a dead handle, but it would have
// been given that handle sooner or later.
void ServedDevice::CheckStreams(const ServedPool& served) {
  const DebugSettings& debug = served.pool.settings().debug;
  if (!debug.check_streams) return;
  std::vector<std::pair<Stream, const char*>> broken;
  std::unique_lock lock(mutex_);
  captures_->UnlessForeseen([&] {
    for (const auto& [stream, id] : streams_) {
      absl::StatusOr<StreamInfo> info = device_.InspectStream(stream);
      if (!info.ok()) {
        // The error is the stream's only if it comes again, while the device answers for another.
        if (!device_.InspectStream(nullptr).ok()) break;
        info = device_.InspectStream(stream);
      }
      if (!info.ok() || (!info->capturing && info->id != id)) {
        broken.emplace_back(stream, "was destroyed without forebay_stream_unregister");
      } else if (info->capturing) {
        broken.emplace_back(stream, "is being captured without forebay_announce_capture");
      }
    }
  });
  for (const auto& [stream, how] : broken) streams_.erase(stream);
  lock.unlock();
  for (const auto& [stream, how] : broken) {
    for (const SharedPool& each : Pools()) each->pool.UnregisterStream(stream, /*usable=*/false);
    Publish(absl::StrFormat("broken promise: the registered stream %p of %s %s\n  It is bare from "
                            "now on.\n  Noticed at:\n%s",
                            stream, name_, how, Describe(TakeCallStack())),
            debug.abort_on_report);
  }
}

}  // namespace forebay
