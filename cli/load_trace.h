// How every command gets its trace.
#pragma once

#include "cli/progress.h"
#include "cli/request.h"
#include "device/status.h"
#include "trace/trace.h"

namespace forebay::cli {

absl::StatusOr<Trace> LoadTrace(const Request& request, Progress& progress);

}  // namespace forebay::cli
