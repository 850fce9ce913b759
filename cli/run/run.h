// `forebay run`: starts a program under the interposer.
#pragma once

#include "cli/request.h"
#include "device/status.h"

namespace forebay::cli {

// The process ends as the program does, so this returns only if the program cannot be started.
absl::Status RunProgram(const Request& request);

}  // namespace forebay::cli
