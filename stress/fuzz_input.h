// The stress test as a target for a fuzzer.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "stress/case.h"

namespace forebay::stress {

// Any bytes are a case, for one thread on sim. FormatCase gives it to `forebay stress --case`.
Case DecodeFuzzInput(std::span<const uint8_t> bytes);

// Runs that case in this process, and returns the descriptions of its violations.
std::vector<std::string> RunFuzzInput(std::span<const uint8_t> bytes);

}  // namespace forebay::stress
