// What a device is, and what it can do.
#pragma once

#include <initializer_list>
#include <span>
#include <string_view>

#include "device/device.h"

namespace forebay {

absl::StatusOr<forebay_properties> PropertiesOf(Device& device);

struct Feature {
  forebay_feature bit;
  const char* name;
  absl::Status (*ask)(Device& device);
};

std::span<const Feature> AllFeatures();
uint32_t FeaturesOf(Device& device);
// The device's own answer for the first of `features` that it lacks.
absl::Status RequireFeatures(Device& device, uint32_t features);

// For back ends.
forebay_properties UnknownProperties();
// Text that is too long is cut.
void SetText(std::span<char> property, std::string_view text);
// Whether the loader finds any of these shared libraries.
bool CanLoadAny(std::initializer_list<const char*> libraries);

}  // namespace forebay
