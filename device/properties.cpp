#include "device/properties.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace forebay {
namespace {

template <auto kCapability>
absl::Status AskFor(Device& device) {
  return (device.*kCapability)().status();
}

constexpr std::array<Feature, 9> kFeatures = {{
    {FOREBAY_FEATURE_COPIES, "copies", AskFor<&Device::copies>},
    {FOREBAY_FEATURE_DEVICE_EVENTS, "device_events", AskFor<&Device::device_events>},
    {FOREBAY_FEATURE_VIRTUAL_MEMORY, "virtual_memory", AskFor<&Device::virtual_memory>},
    {FOREBAY_FEATURE_GRAPHS, "graphs", AskFor<&Device::graphs>},
    {FOREBAY_FEATURE_PEERS, "peers", AskFor<&Device::peers>},
    {FOREBAY_FEATURE_SHARING, "sharing", AskFor<&Device::sharing>},
    {FOREBAY_FEATURE_PINNED, "pinned", AskFor<&Device::pinned_memory>},
    {FOREBAY_FEATURE_MANAGED, "managed", AskFor<&Device::managed_memory>},
    {FOREBAY_FEATURE_ON_CHIP, "on_chip", AskFor<&Device::on_chip_memory>},
}};

}  // namespace

// The text comes first, and all the rest are numbers.
forebay_properties UnknownProperties() {
  static_assert(FOREBAY_UNKNOWN == ~0);
  forebay_properties properties;
  std::memset(&properties, ~0, sizeof properties);
  std::memset(&properties, 0, offsetof(forebay_properties, memory_bytes));
  return properties;
}

absl::StatusOr<forebay_properties> PropertiesOf(Device& device) {
  forebay_properties properties = UnknownProperties();
  FOREBAY_RETURN_IF_ERROR(device.Describe(properties));
  // A plug-in may have filled them to the brim.
  for (const std::span<char> text : std::initializer_list<std::span<char>>{
           properties.name, properties.driver_version, properties.runtime_version}) {
    text.back() = '\0';
  }
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, device.Memory());
  properties.memory_bytes = static_cast<int64_t>(memory.total);
  return properties;
}

std::span<const Feature> AllFeatures() { return kFeatures; }

uint32_t FeaturesOf(Device& device) {
  uint32_t features = 0;
  for (const Feature& feature : kFeatures) {
    if (feature.ask(device).ok()) features |= feature.bit;
  }
  return features;
}

absl::Status RequireFeatures(Device& device, uint32_t features) {
  for (const Feature& feature : kFeatures) {
    if ((features & feature.bit) != 0) FOREBAY_RETURN_IF_ERROR(feature.ask(device));
  }
  return absl::OkStatus();
}

void SetText(std::span<char> property, std::string_view text) {
  property[text.copy(property.data(), property.size() - 1)] = '\0';
}

bool CanLoadAny(std::initializer_list<const char*> libraries) {
  return std::ranges::any_of(libraries, [](const char* name) {
    void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (library != nullptr) dlclose(library);
    return library != nullptr;
  });
}

}  // namespace forebay
