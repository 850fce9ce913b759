// The address map looks at an address's low bits only. Some GPUs set high ones too, so each region
// of the map is kept for the first high bits that it sees.
#pragma once

#include "device/address.h"
#include "device/status.h"

namespace forebay {

inline constexpr int kAddressBits = 50;
inline constexpr int kRegionBits = 34;

// Fails if the map could confuse the range with memory that it has had before.
absl::Status ClaimAddresses(Range range);

}  // namespace forebay
