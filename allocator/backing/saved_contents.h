// A copy of device memory, in the CPU's. It is pageable: pinning it would take longer than it
// saves.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/device.h"

namespace forebay {

class SavedContents {
 public:
  // Both wait for the default stream. No other work may be using the ranges.
  static absl::StatusOr<SavedContents> Save(Device& device, std::span<const Range> ranges);
  absl::Status Restore(Device& device) const;

 private:
  struct Piece {
    Range range;
    std::unique_ptr<std::byte[]> bytes;
  };

  void Leak();

  std::vector<Piece> pieces_;
};

}  // namespace forebay
