// What the harness can measure. A pair is an allocation and its free.
//
// The device's clock ticks once for each row of a trace. Outside traces it stands still, so events
// complete only between batches. Timings queue no work, so a stream that an allocator queries is
// idle.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "bench/harness/subject.h"
#include "tools/trace/trace.h"

namespace forebay::bench {

using Figures = std::map<std::string, double>;

// A timing that has been set up and warmed. Each call measures it afresh, in some tens of
// milliseconds, so that the runner can let the allocators take turns.
using Round = std::function<Figures()>;

Round TimeTrace(Subject& subject, const Trace& trace);
Round TimeHotLoops(Subject& subject);
Round TimeThreads(Subject& subject);
Round TimePopulation(Subject& subject, size_t live_blocks);

// Each of these rounds starts a new subject, and takes as long as its work does. A replay that runs
// out of memory has no times.
Round TimeColdReplay(const std::string& variant, const Trace& trace, uint64_t capacity_bytes);
Round TimeStreamPerRequest(const std::string& variant, size_t requests, uint64_t capacity_bytes);

// Allocates and frees one block, `pairs` times.
void RunPairs(Subject& subject, StreamHandle stream, size_t bytes, size_t pairs);

// Driver calls and heap allocations made by a warm allocator. The heap counter must be preloaded.
Figures CountTraceCalls(Subject& subject, const Trace& trace);
Figures CountHotLoopCalls(Subject& subject);

// These answer with the keys of `forebay replay --json` and `forebay fit --json`.
Figures Replay(const std::string& variant, const Trace& trace, uint64_t capacity_bytes);
Figures Fit(const std::string& variant, const Trace& trace);

}  // namespace forebay::bench
