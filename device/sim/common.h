// Vocabulary that the parts of the simulated device share.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "absl/container/inlined_vector.h"
#include "device/address.h"
#include "device/status.h"

namespace forebay::sim {

inline constexpr size_t kGranularity = 2 * kMiB;

// The physical bytes behind a range of addresses, in the order of those addresses.
using Extents = absl::InlinedVector<Range, 2>;

// Memory that a piece of work reads or writes.
struct Operand {
  Range range;
  uint64_t named_peer = 0;  // of a peer copy, which needs no leave to touch that device
};
using Operands = absl::InlinedVector<Operand, 2>;

// The failure of a call that the driver's rules forbid. The device counts it as a violation.
template <class... Args>
absl::Status Forbidden(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return Error(FOREBAY_DEVICE_ERROR, format, args...);
}

inline std::string Describe(Range range) {
  return absl::StrFormat("[%#x, %#x)", range.begin, range.end);
}

// Never 0, and never the same twice in a process, so one device refuses another's handles.
inline uint64_t NextSerial() {
  static std::atomic<uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

// SplitMix64: the standard distributions differ from one library to the next.
inline uint64_t Draw(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

// Unlike std::thread::id, it does not pass to a later thread.
inline uint64_t ThreadSerial() {
  thread_local const uint64_t serial = NextSerial();
  return serial;
}

}  // namespace forebay::sim
