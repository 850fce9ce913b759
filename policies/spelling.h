// Suggestions for a mistyped name.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace forebay {

// The name that `typed` most likely stands for. Nothing if none is near, because a far-fetched
// suggestion sends the user to an option that does something else.
std::optional<std::string> NearName(std::string_view typed, std::span<const std::string> names);

}  // namespace forebay
