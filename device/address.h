// Device addresses, and arithmetic on them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace forebay {

// An integer, because the host usually cannot dereference it.
using Address = std::uintptr_t;

inline constexpr size_t kKiB = size_t{1} << 10;
inline constexpr size_t kMiB = size_t{1} << 20;
inline constexpr size_t kGiB = size_t{1} << 30;

// [begin, end)
struct Range {
  Address begin = 0;
  Address end = 0;

  constexpr size_t size() const { return end - begin; }
  constexpr bool Contains(Address address) const { return begin <= address && address < end; }
  constexpr bool Overlaps(Range other) const { return begin < other.end && other.begin < end; }
  friend constexpr bool operator==(Range, Range) = default;
};

constexpr Range At(Address begin, size_t bytes) { return {begin, begin + bytes}; }

// `unit` is a power of two.
constexpr size_t RoundDown(size_t value, size_t unit) { return value & ~(unit - 1); }
constexpr size_t RoundUp(size_t value, size_t unit) { return RoundDown(value + unit - 1, unit); }

constexpr size_t SaturatingSub(size_t a, size_t b) { return a > b ? a - b : 0; }

inline Address ToAddress(const void* pointer) { return reinterpret_cast<Address>(pointer); }
inline void* ToPointer(Address address) { return reinterpret_cast<void*>(address); }

}  // namespace forebay
