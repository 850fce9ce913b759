// Writes patterns into memory, and finds where they have changed, wherever the memory is.
#pragma once

#include <optional>
#include <vector>

#include "device/device.h"

namespace forebay {

// Not thread-safe.
class Contents {
 public:
  // Unless the CPU can use the memory, the device must have the capability to copy.
  Contents(Device& device, bool cpu_can_use) : device_(device), cpu_can_use_(cpu_can_use) {}
  Contents(const Contents&) = delete;
  Contents& operator=(const Contents&) = delete;
  ~Contents() { DestroyOwnStream(); }

  void DestroyOwnStream();

  // For a new block: before any work that is queued on the stream later, or any use by the CPU.
  absl::Status FillAhead(Range range, uint8_t value, Stream stream);

  // These two are done when they return, and wait for none of the program's streams.
  absl::Status Fill(Range range, uint8_t value);
  // From the first byte that is not `value` to the last; empty if there is none.
  absl::StatusOr<Range> FindChanges(Range range, uint8_t value);
  // After one of them has failed, its work may still be running.
  bool busy() const { return busy_; }

 private:
  absl::StatusOr<Stream> OwnStream();
  absl::Status Finish(absl::Status queued);
  absl::StatusOr<const uint8_t*> Fetch(Range range);

  Device& device_;
  const bool cpu_can_use_;
  std::optional<Stream> stream_;
  bool busy_ = false;
  std::vector<uint8_t> fetched_;
};

}  // namespace forebay
