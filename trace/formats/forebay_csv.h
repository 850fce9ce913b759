// Forebay's CSV.
#pragma once

#include "device/status.h"
#include "trace/line_reader.h"
#include "trace/reader.h"

namespace forebay {

absl::StatusOr<Trace> ReadCsv(LineReader& lines, const ReadOptions& options);

}  // namespace forebay
