// Host memory as a device. Its default stream is the calling thread; each other stream is a thread.
#pragma once

#include <memory>

#include "device/device.h"

namespace forebay {

std::unique_ptr<Backend> MakeHostBackend();

}  // namespace forebay
