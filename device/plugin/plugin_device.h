// One device of a plug-in.
#pragma once

#include <memory>
#include <string>

#include "device/device.h"
#include "forebay/plugin.h"

namespace forebay::plugin {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const forebay_plugin& plugin, int ordinal);

// Of the call that this thread has just made.
absl::Status StatusOf(const forebay_plugin& plugin, const forebay_status& result, const char* call,
                      const std::string& where);

}  // namespace forebay::plugin
