// PyTorch's profiler traces, recorded with profile_memory=True.
//
// The JSON is an object with `traceEvents`, or a bare list, and must be valid: NaN, inf and a
// missing end are refused. What `Total Allocated` shows in use at the start, and no free explains,
// becomes one buffer. Without addresses, a free goes with the latest live buffer of its size. A
// stack is the operators and Python functions round the event, and a tag is the outermost operator
// or annotation.
#pragma once

#include "device/status.h"
#include "tools/trace/byte_source.h"
#include "tools/trace/reader.h"
#include "tools/trace/recording.h"

namespace forebay {

absl::StatusOr<Recording> ReadTorchProfile(ByteSource& source, const ReadOptions& options);

}  // namespace forebay
