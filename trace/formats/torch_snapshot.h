// PyTorch's memory snapshots, from torch.cuda.memory._dump_snapshot.
#pragma once

#include "device/status.h"
#include "trace/byte_source.h"
#include "trace/reader.h"
#include "trace/recording.h"

namespace forebay {

absl::StatusOr<Recording> ReadTorchSnapshot(ByteSource& source, const ReadOptions& options);

}  // namespace forebay
