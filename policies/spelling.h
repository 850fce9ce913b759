// Suggestions for a mistyped name.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace forebay {

// The name that `typed` most likely stands for. `names` is not empty.
const std::string& NearestName(std::string_view typed, std::span<const std::string> names);

}  // namespace forebay
