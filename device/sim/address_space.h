// Where a simulated device gets its addresses, and what stands behind them.
#pragma once

#include <memory>

#include "device/address.h"
#include "device/status.h"

namespace forebay::sim {

// Ranges are multiples of kGranularity, and the caller has checked them against the driver's rules.
class AddressSpace {
 public:
  virtual ~AddressSpace() = default;

  virtual bool real_bytes() const { return false; }

  virtual absl::StatusOr<Range> Reserve(size_t bytes) = 0;
  virtual void Unreserve(Range range) = 0;

  // The rest concerns contents, so a space that only keeps accounts has nothing to do.

  // Shows the handles' bytes from `offset` on at `range`, as yet inaccessible.
  virtual absl::Status Map(Range /*range*/, size_t /*offset*/) { return absl::OkStatus(); }
  virtual absl::Status Unmap(Range /*range*/) { return absl::OkStatus(); }
  // Where nothing is mapped, the range gets bytes of its own.
  virtual absl::Status AllowAccess(Range /*range*/) { return absl::OkStatus(); }
  // Those bytes of the handles will never be mapped again.
  virtual void Discard(size_t /*offset*/, size_t /*bytes*/) {}
};

// Addresses in [2^48, 2^50) with nothing behind them, from one supply for the whole process.
std::unique_ptr<AddressSpace> MakeUnbackedAddressSpace();

// The host's own addresses. Handles live in one memory file, so aliases are real.
absl::StatusOr<std::unique_ptr<AddressSpace>> MakeHostAddressSpace();

}  // namespace forebay::sim
