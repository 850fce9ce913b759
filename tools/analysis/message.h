// Reads Forebay's out-of-memory message, which its recordings carry, for what no record says.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace forebay {

// `limit`, `headroom` or `reserve_fraction` ended the room before the device did.
bool BlamesAnOption(const std::string& message);
bool BlamesTheLimit(const std::string& message);
bool BlamesOtherPools(const std::string& message);

// Something other than the size of the live data or its holes, such as the driver.
bool BlamesSomethingElse(const std::string& message);
bool IsOfANamedPool(const std::string& message);

// What was live in pools that were asleep or on the host. A recording does not tell those apart.
uint64_t LiveElsewhere(const std::string& message);

// The message also counted bounds that no record holds: a named pool's own limit, and overflow that
// was allowed but unused. So where it gives another shortfall than the records, it is right.
uint64_t AgreeWithMessage(uint64_t shortfall_bytes, const std::string& message);

// What other processes and libraries held of the device.
std::optional<uint64_t> HeldByOthers(const std::string& message);

// The line with the cause, without the figures that a report shows anyway.
std::string CauseIn(const std::string& message);

}  // namespace forebay
