// The harness's side of the stand-in: a CUDA runtime for one device that only keeps accounts, with
// the clock and the prices of the sim device. Its pointers must never be dereferenced.
#pragma once

#include <cstdint>

#include "bench/harness/subject.h"

namespace forebay::bench::stand_in {

void SetCapacity(uint64_t bytes);
void Tick();
// `driver_calls` counts the calling thread's only, so that threads share no counter.
DeviceCounters Counters();

}  // namespace forebay::bench::stand_in
