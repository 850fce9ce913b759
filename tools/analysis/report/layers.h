// Tells the rounds of a main loop from the layers of one forward pass, where no step is marked.
#pragma once

#include <functional>

#include "tools/analysis/report/history.h"
#include "tools/analysis/report/steps.h"

namespace forebay::report {

// Whether `steps` are more than a model's layers. `rises` says that memory grew over them, and
// `is_like_the_leak` knows the blocks that piled up.
bool IsMoreThanLayers(const History& history, const Steps& steps, Moment end, bool rises,
                      const std::function<bool(const Block&)>& is_like_the_leak);

}  // namespace forebay::report
