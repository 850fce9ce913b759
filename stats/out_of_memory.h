// The message that a failed allocation leaves: where the memory is, why, and what would help.
#pragma once

#include "stats/shortage.h"

namespace forebay {

std::string Explain(const Shortage& shortage);
// Adds the line that names the other jobs, if there are any, to a message of one line.
std::string WithOtherJobs(const std::string& message, const JobsOnGpu& jobs);

}  // namespace forebay
