#include "allocator/backing/address_claims.h"

#include <array>
#include <atomic>

namespace forebay {

absl::Status ClaimAddresses(Range range) {
  // For each region: one more than its high bits, or 0.
  static constinit std::array<std::atomic<uint16_t>, 1 << (kAddressBits - kRegionBits)> owners{};

  if (range.end <= range.begin) {
    return Error(FOREBAY_UNIMPLEMENTED, "the device gave %#x, and that memory ends beyond 64 bits",
                 range.begin);
  }
  for (Address region = range.begin >> kRegionBits; region <= (range.end - 1) >> kRegionBits;
       ++region) {
    const auto ours = static_cast<uint16_t>((region / owners.size()) + 1);
    uint16_t owner = 0;
    if (!owners[region % owners.size()].compare_exchange_strong(owner, ours) && owner != ours) {
      return Error(FOREBAY_UNIMPLEMENTED,
                   "the device gave the address %#x, which only its bits above %d tell from other "
                   "memory of Forebay's",
                   range.begin, kAddressBits);
    }
  }
  return absl::OkStatus();
}

}  // namespace forebay
