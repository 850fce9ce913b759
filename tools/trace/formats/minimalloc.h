// The input of minimalloc: buffers, each with its lifetime.
//
// A lifetime is a half-open interval. The columns `alignment`, `gaps` and `offset` are not used.
#pragma once

#include "device/status.h"
#include "tools/trace/csv_table.h"
#include "tools/trace/line_reader.h"
#include "tools/trace/recording.h"

namespace forebay::minimalloc {

CsvColumns Columns();
absl::StatusOr<Recording> Read(CsvTable& table, LineReader& lines);

}  // namespace forebay::minimalloc
