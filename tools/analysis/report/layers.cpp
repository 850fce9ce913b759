#include "tools/analysis/report/layers.h"

#include <algorithm>
#include <span>

#include "absl/container/flat_hash_map.h"

namespace forebay::report {
namespace {

// A loop that frees nothing looks like the loading of a model, until it has made more equal blocks
// in a row than any model has layers.
bool EndsInOneLongRun(const History& history, Moment end) {
  constexpr size_t kMostLayers = 256;
  if (end < history.start + kMostLayers) return false;
  const auto last = std::span(history.trace.events).first(end).last(kMostLayers);
  return std::ranges::all_of(last, [&](const TraceEvent& event) {
    return event.op == TraceOp::kAlloc && event.bytes == last.back().bytes;
  });
}

// How far the number of live blocks falls within a step. It may fall across a step's end.
size_t LargestRelease(const History& history, const Steps& steps) {
  const Moment from = steps.bounds[steps.count() - std::min<size_t>(steps.count(), 2)];
  size_t fallen = 0;
  size_t largest = 0;
  for (Moment now = from; now < steps.bounds.back(); ++now) {
    const TraceOp op = history.trace.events[now].op;
    if (op == TraceOp::kFree) largest = std::max(largest, ++fallen);
    if (op == TraceOp::kAlloc && fallen > 0) --fallen;
  }
  return largest;
}

}  // namespace

// Layers also repeat, and also keep memory. But each has weights of its own, so they cannot repeat
// more often than blocks of one size stood ready before the loop.
bool IsMoreThanLayers(const History& history, const Steps& steps, Moment end, bool rises,
                      const std::function<bool(const Block&)>& is_like_the_leak) {
  absl::flat_hash_map<uint64_t, size_t> standing;
  size_t layers = 0;
  uint64_t freed = 0;
  uint64_t kept = 0;
  for (const Block& block : history.blocks) {
    if (block.born > steps.bounds.back()) break;
    if (block.born > steps.bounds.front()) (block.died <= end ? freed : kept) += block.bytes;
    if (block.born >= steps.loop_start || block.died <= end) continue;
    const bool may_be_leaked = is_like_the_leak(block);
    if (may_be_leaked && block.born <= history.start) continue;
    // The loop may have made a few before it was recognized.
    const size_t count = ++standing[block.bytes];
    if (!may_be_leaked || count > 2) layers = std::max(layers, count);
  }
  // Nor does one layer hold a block for every layer and let them all go, as a backward pass does.
  if (steps.source == Steps::Source::kPeriod && layers > 2 &&
      LargestRelease(history, steps) >= layers) {
    return true;
  }
  if (steps.repeats <= std::max<size_t>(layers, 2)) return EndsInOneLongRun(history, end);
  if (!rises || layers > 1 || (layers > 0 && standing.size() > 1)) return true;
  // One block may be the whole model, or just the first to be loaded. Weights that are converted as
  // they load leave about half of what is freed. With no model at all, a layer keeps more.
  return freed / 3 > kept || (layers > 0 && 2 * freed < 3 * kept);
}

}  // namespace forebay::report
