// Targets as values: their text and their order. forebay/devices.h has the grammar.
#pragma once

#include <compare>
#include <string>
#include <string_view>

#include "device/status.h"
#include "forebay/devices.h"

namespace forebay {

forebay_target HostTarget();
inline bool IsHost(const forebay_target& target) { return target.arch <= FOREBAY_ARCH_ARM; }

// FOREBAY_UNKNOWN_DEVICE for text that names no target.
absl::StatusOr<forebay_target> ParseTarget(std::string_view text);
// For one that a caller filled in. The functions below need a target that passes.
absl::Status CheckTarget(const forebay_target& target);
std::string PrintTarget(const forebay_target& target);

// "cuda", "host" or a plug-in's name. FOREBAY_UNKNOWN_DEVICE for another kind of machine's target.
absl::StatusOr<std::string> BackendNameOf(const forebay_target& target);

std::strong_ordering CompareTargets(const forebay_target& a, const forebay_target& b);

// Whether a plug-in may have this name: it is well formed, and no built-in target's.
bool IsPluginName(std::string_view name);

}  // namespace forebay
