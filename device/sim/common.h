// Vocabulary that the parts of the simulated device share.
#pragma once

#include <atomic>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "device/address.h"
#include "device/page_table.h"
#include "device/shared_signal.h"

namespace forebay::sim {

using emulation::AddressSpace;
using emulation::Describe;
using emulation::Forbidden;  // the device counts it as a violation
using emulation::kGranularity;
using emulation::RangeMap;
using emulation::SharedSignal;

// The physical bytes behind a range of addresses, in the order of those addresses.
using Extents = absl::InlinedVector<Range, 2>;

// Memory that a piece of work reads or writes.
struct Operand {
  Range range;
  uint64_t named_peer = 0;  // of a peer copy, which needs no leave to touch that device
};
using Operands = absl::InlinedVector<Operand, 2>;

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
