// Opening a plug-in's library, and checking its table. A library is never unloaded.
#pragma once

#include <string>

#include "device/status.h"
#include "forebay/plugin.h"

namespace forebay {

// As for dlopen, a path with no slash is searched for.
absl::StatusOr<const forebay_plugin*> LoadPlugin(const std::string& path);

// The SYCL back end is a plug-in that lies beside Forebay's library, or on the loader's path. Every
// failure is FOREBAY_UNAVAILABLE.
absl::StatusOr<const forebay_plugin*> LoadSyclModule();

}  // namespace forebay
