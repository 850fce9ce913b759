// What to do about the diagnosis.
#pragma once

#include "tools/analysis/report/verdict.h"

namespace forebay::report {

// Its `verbatim` is empty, a command, or an assignment to put before the job's command.
Answer WhatWouldHelp(const Findings& findings);

}  // namespace forebay::report
