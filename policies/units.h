// Sizes as people write and read them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "device/status.h"

namespace forebay {

// Bytes, or a number with a unit: "MiB" and "M" are binary, "MB" is decimal.
absl::StatusOr<size_t> ParseSize(std::string_view text);

// "512 B", "1.50 GiB"
std::string FormatSize(size_t bytes);

}  // namespace forebay
