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

  template <class IsWanted>
  void KeepOnly(IsWanted is_wanted) {
    std::erase_if(pieces_, [&](const Piece& piece) { return !is_wanted(piece.range); });
  }

 private:
  struct Piece {
    Range range;
    std::unique_ptr<std::byte[]> bytes;
  };

  std::vector<Piece> pieces_;
};

}  // namespace forebay
