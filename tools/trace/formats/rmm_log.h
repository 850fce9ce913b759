// The log of RMM's logging_resource_adaptor.
//
// Its columns are Thread,Time,Action,Pointer,Size,Stream. A free on another stream than the
// buffer's is a use on that stream too. A clock that goes back by over 12 hours has passed
// midnight.
#pragma once

#include "device/status.h"
#include "tools/trace/csv_table.h"
#include "tools/trace/line_reader.h"
#include "tools/trace/recording.h"

namespace forebay::rmm_log {

CsvColumns Columns();
absl::StatusOr<Recording> Read(CsvTable& table, LineReader& lines);

}  // namespace forebay::rmm_log
