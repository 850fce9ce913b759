// PyTorch's profiler traces, recorded with profile_memory=True.
#pragma once

#include "device/status.h"
#include "trace/byte_source.h"
#include "trace/reader.h"
#include "trace/recording.h"

namespace forebay {

absl::StatusOr<Recording> ReadTorchProfile(ByteSource& source, const ReadOptions& options);

}  // namespace forebay
