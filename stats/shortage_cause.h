// Why a request failed, and what would have served it. An option is spelt with its value, so that
// it can be pasted.
#pragma once

#include "stats/shortage.h"

namespace forebay {

// Sentences, without the last full stop.
std::string DescribeCause(const Shortage& shortage);

}  // namespace forebay
