// PyTorch's memory snapshots, from torch.cuda.memory._dump_snapshot.
//
// The pickle is of protocol 2 to 5. A block has its requested size, and lives from `alloc` to
// `free_requested`, or to `free_completed` if the file has no requests. Reserved bytes are rewound
// from the segments at the end, expandable ones too. A stack is its Python frames, or its native
// ones if it has no others. A tag is the event's `user_metadata`, `category` or `compile_context`,
// or else the record_function range round it.
//
// Older files are read too: `history` in blocks, blocks without addresses, and a bare list of
// segments. Unknown keys and actions are skipped.
#pragma once

#include "device/status.h"
#include "tools/trace/byte_source.h"
#include "tools/trace/reader.h"
#include "tools/trace/recording.h"

namespace forebay {

absl::StatusOr<Recording> ReadTorchSnapshot(ByteSource& source, const ReadOptions& options);

}  // namespace forebay
