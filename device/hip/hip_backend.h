// AMD's GPUs and Hygon's DCUs, through HIP's runtime API, opened at run time.
#pragma once

#include <memory>
#include <vector>

#include "device/device.h"

namespace forebay {

// Touches no runtime until the back end is first used. Hygon's library comes first, because its
// toolkit may have one of AMD's name too.
std::unique_ptr<Backend> MakeHipBackend(std::vector<const char*> libraries = {
                                            "libgalaxyhip.so.5", "libamdhip64.so.7",
                                            "libamdhip64.so.6", "libamdhip64.so.5",
                                            "libamdhip64.so"});

}  // namespace forebay
