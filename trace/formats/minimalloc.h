// The input of minimalloc: buffers, each with its lifetime.
#pragma once

#include "device/status.h"
#include "trace/csv_table.h"
#include "trace/line_reader.h"
#include "trace/recording.h"

namespace forebay::minimalloc {

CsvColumns Columns();
absl::StatusOr<Recording> Read(CsvTable& table, LineReader& lines);

}  // namespace forebay::minimalloc
