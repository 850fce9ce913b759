// NVIDIA GPUs, through the driver API, opened at run time.
#pragma once

#include <memory>

#include "device/device.h"

namespace forebay {

// Touches no driver until the back end is first used.
std::unique_ptr<Backend> MakeCudaBackend();

}  // namespace forebay
