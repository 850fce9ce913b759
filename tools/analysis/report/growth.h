// Finds memory that grows from step to step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tools/analysis/report/history.h"
#include "tools/analysis/report/names.h"
#include "tools/analysis/report/steps.h"

namespace forebay::report {

struct Rise {
  std::string name;
  std::vector<uint64_t> levels;  // bytes, at some evenly spread steps
  uint64_t bytes = 0;
  uint64_t step_bytes = 0;  // the mean rise in a step, or 0 if the steps are not known
};

struct Growth {
  bool judged = false;  // a short file is not
  Steps::Source source = Steps::Source::kMarks;
  size_t steps = 0;  // whole ones, or stretches
  size_t steps_before_rise = 0;
  // Whether the steps are known, or seen, to be rounds of the main loop. If not, what rises may be
  // no more than one long forward pass.
  bool in_steps = false;
  // Whether blocks pile up. Otherwise each step frees the old ones and takes larger ones.
  bool is_leak = false;
  std::optional<Rise> total;
  uint64_t earlier_bytes = 0;  // in blocks that are like the leaked ones, and older than the file
  uint64_t settled_bytes = 0;  // in a pile of blocks that has stopped growing
  std::vector<Rise> holders;   // the largest; by size for blocks that have no name
  // The most that was live in a step before the last, or 0 if there is none.
  uint64_t step_peak_bytes = 0;
  // What the last step would have reached, had it been like those and grown no faster.
  uint64_t expected_peak_bytes = 0;
  // What the last whole step would need if it ran again, beside all that has stayed since.
  uint64_t rerun_bytes = 0;
  bool follows_first_step = false;  // the run ended in its second step

  uint64_t grown_bytes() const { return in_steps && total ? total->bytes + earlier_bytes : 0; }
};

// Up to the failure, if the file has one.
Growth FindGrowth(const History& history, const Names& names);

}  // namespace forebay::report
