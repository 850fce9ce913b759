// Reads Forebay's out-of-memory message, which its recordings carry, for what no record says.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace forebay::report {

// `limit`, `headroom` or `reserve_fraction` ended the room before the device did.
bool BlamesAnOption(const std::string& message);
bool BlamesTheLimit(const std::string& message);
bool BlamesOtherPools(const std::string& message);

// What other processes and libraries held of the device.
std::optional<uint64_t> HeldByOthers(const std::string& message);

// The line with the cause, without the figures that a report shows anyway.
std::string CauseIn(const std::string& message);

}  // namespace forebay::report
