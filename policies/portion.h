// A part of a device's memory, as the user names it: so many bytes, or a share of the total.
#pragma once

#include <cstddef>
#include <cstdint>

namespace forebay {

class Portion {
 public:
  // A share is counted in parts, and not in floating point, so that 10% of 1,000 bytes is 100.
  static constexpr uint64_t kPartsPerPercent = 1'000'000'000'000;

  static constexpr Portion Bytes(size_t bytes) { return {bytes, false}; }
  static constexpr Portion Share(uint64_t parts) { return {parts, true}; }
  // Bytes that were written with no unit, which may be a slip.
  static constexpr Portion Number(size_t bytes) {
    Portion portion = Bytes(bytes);
    portion.lacks_unit_ = true;
    return portion;
  }

  bool lacks_unit() const { return lacks_unit_; }
  bool is_share() const { return is_share_; }
  uint64_t amount() const { return amount_; }  // bytes, or parts

  // The bytes on a device of `total` bytes, rounded down.
  size_t Of(size_t total) const;
  // The least total of which this share comes to `bytes`. The share is above 0.
  size_t LeastTotalFor(size_t bytes) const;

  bool operator==(const Portion& other) const {
    return amount_ == other.amount_ && is_share_ == other.is_share_;
  }

 private:
  constexpr Portion(uint64_t amount, bool is_share) : amount_(amount), is_share_(is_share) {}

  uint64_t amount_;
  bool is_share_;
  bool lacks_unit_ = false;
};

}  // namespace forebay
