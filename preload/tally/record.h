// The file of tallies. `forebay run --summary` creates it empty, and each process appends records.
#pragma once

#include <array>

#include "preload/tally/tally.h"

namespace forebay::preload {

// Holds the file's absolute path.
inline constexpr char kTallyFileVariable[] = "FOREBAY_TALLY_FILE";

// Its size divides a page's, so a record never lies across two.
struct alignas(128) TallyRecord {
  Tally tally{};
  std::array<char, 48> memory{};  // ends with a null character
};

}  // namespace forebay::preload
