#include "tools/analysis/report/steps.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace forebay::report {
namespace {

constexpr size_t kFewestRounds = 3;
constexpr size_t kEqualStretches = 24;
// The search is linear, but takes memory for each event. A loop shows well within so many.
constexpr size_t kMostSearched = size_t{1} << 22;
// Long enough that a layer's own operations seldom repeat it, and short enough for a small loop.
constexpr size_t kRunLength = 12;

// An allocation or a free, without its size: batches differ in size, while the code that handles
// them does the same. An allocation is known by its call stack, and a free by its block's age.
struct Beat {
  Moment moment = 0;
  uint64_t shape = 0;

  bool frees() const { return shape % 2 == 1; }
};

std::vector<Beat> BeatsOf(const History& history, Moment from, Moment end) {
  const Trace& trace = history.trace;
  std::vector<uint64_t> births(trace.slots);
  std::vector<Beat> beats;
  uint64_t born = 0;
  for (size_t i = 0; i < end; ++i) {
    const TraceEvent& event = trace.events[i];
    uint64_t shape = 0;
    if (event.op == TraceOp::kAlloc) {
      shape = 2 * uint64_t{history.blocks[born].stack};
      births[event.slot] = ++born;
    } else if (event.op == TraceOp::kFree) {
      shape = 2 * (born - births[event.slot]) + 1;
    } else {
      continue;
    }
    if (i >= from && end - i <= kMostSearched) beats.push_back({i + 1, shape});
  }
  return beats;
}

size_t FreesIn(std::span<const Beat> beats) { return std::ranges::count_if(beats, &Beat::frees); }

// The beats from `first` up to `last` repeat every `period`.
struct Loop {
  size_t first = 0;
  size_t last = 0;
  size_t period = 0;

  size_t length() const { return last - first; }
};

// The longest loop that is running just before beat `probe`. This is the Z algorithm, read
// backward: matched[p] is how many beats before the probe equal those that are p earlier.
std::optional<Loop> LoopAt(std::span<const Beat> beats, size_t probe) {
  const auto back = [&](size_t i) { return beats[probe - 1 - i].shape; };
  size_t without_free = 0;
  while (without_free < probe && !beats[probe - 1 - without_free].frees()) ++without_free;
  std::vector<size_t> matched(probe / kFewestRounds + 1);
  Loop best{probe, probe, 0};
  for (size_t period = 1, left = 0, right = 0; period < matched.size(); ++period) {
    size_t& count = matched[period];
    if (period < right) count = std::min(right - period, matched[period - left]);
    while (period + count < probe && back(count) == back(period + count)) ++count;
    if (period + count > right) std::tie(left, right) = std::pair(period, period + count);
    const size_t length = period + count;
    if (period > without_free && length >= kFewestRounds * period && length > best.length()) {
      best = {probe - length, probe, period};
    }
  }
  if (best.period == 0) return std::nullopt;
  while (best.last < beats.size() && beats[best.last].shape == beats[best.last - best.period].shape)
    ++best.last;
  return best;
}

// The last step may differ from the others, as one that fails often does, so this looks earlier
// too.
std::optional<Loop> MainLoop(std::span<const Beat> beats) {
  for (const size_t sixteenths : {16, 15, 12, 8}) {
    const std::optional<Loop> loop = LoopAt(beats, beats.size() * sixteenths / 16);
    if (loop && 4 * FreesIn(beats.subspan(loop->first, loop->length())) >= 3 * FreesIn(beats)) {
      return loop;
    }
  }
  return std::nullopt;
}

// Sets `repeats`, and `loop_start` to where the first of them begins.
void CountRepeats(std::span<const Beat> beats, Steps& steps) {
  struct Run {
    size_t first = 0;
    size_t next = 0;  // runs that overlap count once
    size_t count = 0;
  };
  absl::flat_hash_map<uint64_t, Run> runs;
  for (size_t i = 0; i + kRunLength <= beats.size(); ++i) {
    if (!beats[i].frees()) continue;
    uint64_t hash = 0;
    for (const Beat& beat : beats.subspan(i, kRunLength)) {
      hash = (hash ^ (hash >> 29) ^ beat.shape) * 0x9e3779b97f4a7c15;
    }
    Run& run = runs.try_emplace(hash, Run{.first = i}).first->second;
    if (i < run.next) continue;
    run.next = i + kRunLength;
    if (++run.count <= steps.repeats) continue;
    steps.repeats = run.count;
    steps.loop_start = beats[run.first].moment;
  }
}

Steps RoundsOf(std::span<const Beat> beats, const Loop& loop) {
  Steps steps{.source = Steps::Source::kPeriod, .bounds = {}};
  // Counted from the end, which is what has to be explained.
  for (size_t i = loop.first + (loop.length() - 1) % loop.period; i < loop.last; i += loop.period) {
    steps.bounds.push_back(beats[i].moment);
  }
  CountRepeats(beats.subspan(loop.first, loop.length()), steps);
  steps.repeats = std::max(steps.repeats, steps.count());
  steps.loop_start = beats[loop.first].moment;
  return steps;
}

Steps EqualStretches(std::span<const Beat> beats) {
  Steps steps{.source = Steps::Source::kStretches, .bounds = {}};
  CountRepeats(beats, steps);
  if (steps.repeats >= kFewestRounds) {
    beats = {std::ranges::lower_bound(beats, steps.loop_start, {}, &Beat::moment), beats.end()};
  }
  const size_t count = std::min(kEqualStretches, beats.size() / 2);
  for (size_t i = 0; count > 0 && i <= count; ++i) {
    steps.bounds.push_back(beats[(beats.size() - 1) * i / count].moment);
  }
  return steps;
}

void AddUnmarked(const History& history, Moment from, Moment end, std::vector<Steps>& found) {
  const std::vector<Beat> beats = BeatsOf(history, from, end);
  const std::optional<Loop> main = MainLoop(beats);
  found.push_back(main ? RoundsOf(beats, *main) : EqualStretches(beats));
  if (main && main->last == beats.size()) return;
  if (const std::optional<Loop> last = LoopAt(beats, beats.size())) {
    found.push_back(RoundsOf(beats, *last));
  }
}

}  // namespace

std::vector<Steps> FindSteps(const History& history, Moment end) {
  Steps marked;
  Moment longest = 0;
  for (const Moment mark : history.step_ends) {
    if (mark > end) break;
    if (!marked.bounds.empty()) longest = std::max(longest, mark - marked.bounds.back());
    marked.bounds.push_back(mark);
  }
  std::vector<Steps> found;
  if (marked.count() == 0) {
    AddUnmarked(history, history.start, end, found);
    return found;
  }
  found.push_back(marked);
  if (end - marked.bounds.back() > longest) AddUnmarked(history, marked.bounds.back(), end, found);
  return found;
}

}  // namespace forebay::report
