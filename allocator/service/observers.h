// Tells the recorder and the hooks what the C ABI's calls have done. While there are none, a call
// pays for `any` alone.
#pragma once

#include "allocator/record/recorder.h"
#include "allocator/service/served_pool.h"
#include "forebay/events.h"

namespace forebay {

// Thread-safe. Trouble in here loses an event, and never fails the program's call.
class Observers {
 public:
  static bool any() { return anybody.load(std::memory_order_relaxed); }

  // Under the service's mutex. The first options that ask for a recording hold for the process.
  static absl::Status Record(const Options& options);
  static absl::Status AddHook(forebay_event_hook hook, void* context);
  static absl::Status RemoveHook(forebay_event_hook hook, void* context);
  static absl::Status DumpFlight(std::string path, std::string_view explanation = {});

  // The rest are called with no lock held.

  static void Allocated(Pool& pool, const forebay_block& block, Stream stream) noexcept;
  static void Failed(Pool& pool, const Request& request, const char* explanation) noexcept;
  static void Freeing(void* pointer, LiveStream stream) noexcept;
  // For a block that has gone in another way.
  static void Freed(Pool& pool, const forebay_block& block) noexcept;
  static void Used(void* pointer, Stream stream) noexcept;
  static void Resized(Pool& pool) noexcept;

 private:
  static void Review();

  static inline constinit std::atomic<bool> anybody{false};
};

}  // namespace forebay
