// Reads the CSV trace format of docs/traces.md.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "device/status.h"
#include "trace/trace.h"

namespace forebay {

// Told, now and then, how many lines have been read.
using ReadProgress = std::function<void(size_t lines)>;

// The file is plain or gzipped. Errors are FOREBAY_INVALID_ARGUMENT and read "path:line: cause".
absl::StatusOr<Trace> ReadTrace(const std::string& path, const TraceLimits& limits = {},
                                const ReadProgress& progress = {});

}  // namespace forebay
