// The address space of a simulated device that only keeps accounts.
#pragma once

#include <memory>

#include "device/address_space.h"

namespace forebay::sim {

// Addresses in [2^48, 2^50) with nothing behind them, from one supply for the whole process.
std::unique_ptr<emulation::AddressSpace> MakeUnbackedAddressSpace();

}  // namespace forebay::sim
