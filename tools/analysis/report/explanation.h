// The diagnosis in plain words.
#pragma once

#include "tools/analysis/report/verdict.h"

namespace forebay::report {

Answer WhyItRanOut(const Findings& findings);

}  // namespace forebay::report
