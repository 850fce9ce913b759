// A back end over a plug-in's table.
#pragma once

#include <functional>
#include <memory>

#include "device/device.h"
#include "forebay/plugin.h"

namespace forebay {

// Calls `load`, and starts the plug-in, when the back end is first used.
std::unique_ptr<Backend> MakePluginBackend(
    std::function<absl::StatusOr<const forebay_plugin*>()> load);

}  // namespace forebay
