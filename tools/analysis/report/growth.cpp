#include "tools/analysis/report/growth.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "tools/analysis/report/holders.h"
#include "tools/analysis/report/layers.h"
#include "tools/analysis/report/trend.h"

namespace forebay::report {
namespace {

constexpr size_t kMostLevels = 24;
constexpr size_t kMostRisingHolders = 10;

using Levels = std::vector<uint64_t>;

// What a leak's blocks have in common: the line that made them, or else their tag, or their size.
uint64_t KindOf(const Block& block, const Names& names) {
  if (const uint32_t site = names.SiteId(block)) return site;
  return names.HolderOrSizeId(block);
}

// For each span from starts[i] to ends[i], the sum of `weight` over the blocks live all through it.
Levels LiveThrough(const Blocks& blocks, std::span<const Moment> starts,
                   std::span<const Moment> ends, bool count_blocks = false) {
  Levels levels(starts.size() + 1);
  for (const Block* block : blocks) {
    const auto first = std::ranges::lower_bound(starts, block->born) - starts.begin();
    const auto last = std::ranges::lower_bound(ends, block->died) - ends.begin();
    if (first >= last) continue;
    levels[first] += count_blocks ? 1 : block->bytes;
    levels[last] -= count_blocks ? 1 : block->bytes;
  }
  levels.pop_back();
  for (size_t i = 1; i < levels.size(); ++i) levels[i] += levels[i - 1];
  return levels;
}

// At most kMostLevels of them, evenly spread, with the first and the last.
template <class T>
std::vector<T> Sampled(std::span<const T> all) {
  const size_t count = std::min(all.size(), kMostLevels);
  std::vector<T> some(count);
  for (size_t i = 0; i < count; ++i) some[i] = all[i == 0 ? 0 : (all.size() - 1) * i / (count - 1)];
  return some;
}

// Judges one division of the run into steps.
class GrowthFinder {
 public:
  GrowthFinder(const History& history, const Names& names, const Blocks& all, const Steps& steps,
               Moment end)
      : history_(history), names_(names), all_(all), steps_(steps), end_(end) {}

  Growth Find() && {
    growth_.source = steps_.source;
    growth_.steps = steps_.count();
    if (steps_.count() == 0) return growth_;
    growth_.judged = steps_.count() >= 3;
    FindTotal();
    if (!growth_.total && steps_.source == Steps::Source::kMarks) FindPileInFewSteps();
    if (growth_.is_leak) NoteLeakedKinds();
    growth_.in_steps = steps_.source == Steps::Source::kMarks ||
                       IsMoreThanLayers(history_, steps_, end_, growth_.total.has_value(),
                                        [&](const Block& block) { return IsLikeTheLeak(block); });
    if (!growth_.in_steps) growth_.step_peak_bytes = 0;
    const size_t rises = std::max<size_t>(steps_.count() - from_, 2) - 1;
    growth_.expected_peak_bytes =
        growth_.step_peak_bytes +
        (growth_.total ? std::max(growth_.total->bytes / rises, jump_) : 0);
    // A leak that began within the file has nothing to do with what came before.
    if (from_ > steps_.count() / 4) {
      growth_.steps_before_rise = from_;
    } else {
      for (const Block* block : history_.LiveAt(history_.start)) {
        if (block->died > end_ && IsLikeTheLeak(*block)) growth_.earlier_bytes += block->bytes;
      }
    }
    if (growth_.holders.empty()) FindHolders();
    return std::move(growth_);
  }

 private:
  std::span<const Moment> Starts() const { return std::span(steps_.bounds).first(steps_.count()); }
  std::span<const Moment> Ends() const { return std::span(steps_.bounds).subspan(1); }

  Rise RiseOf(const Levels& levels, uint64_t bytes, size_t steps) const {
    const bool has_steps = steps_.source != Steps::Source::kStretches;
    return {"", Sampled<uint64_t>(levels), bytes, has_steps ? bytes / steps : 0};
  }

  // A leak is sought in the blocks that outlast a whole step. That leaves out what one step hands
  // to the next, such as its batch and its loss, whose sizes may waver by more than the leak.
  void FindTotal() {
    Levels lows;
    Levels peaks;
    for (size_t i = 0; i < steps_.count(); ++i) {
      const auto [low, peak] =
          std::ranges::minmax(std::span(history_.live).first(Ends()[i] + 1).subspan(Starts()[i]));
      lows.push_back(low);
      peaks.push_back(peak);
    }
    // The step that was going on at the end has no mark, but it is the last of any other division.
    const size_t earlier = peaks.size() - (steps_.source == Steps::Source::kMarks ? 0 : 1);
    if (earlier > 0) growth_.step_peak_bytes = std::ranges::max(std::span(peaks).first(earlier));
    const Levels kept = LiveThrough(all_, Starts(), Ends());
    const Levels counts = LiveThrough(all_, Starts(), Ends(), true);
    // Once a cache is full, its filling is no part of any growth, though its bytes still waver.
    const size_t first = FindPlateau(counts).value_or(0);
    growth_.settled_bytes = kept[first] - std::min(kept[first], kept.front());
    const auto consider = [&](const Levels& levels, size_t latest_start) {
      const std::optional<Trend> trend = TrendThroughNoise(std::span(levels).subspan(first));
      if (!trend || trend->from > latest_start) return false;
      // A leak lifts the other levels too, so they count only for what it leaves unexplained.
      if (growth_.total && trend->bytes / 2 <= growth_.total->bytes) return false;
      from_ = first + trend->from;
      jump_ = trend->jump;
      growth_.total = RiseOf(levels, trend->bytes, levels.size() - 1 - from_);
      growth_.is_leak = false;
      return true;
    };
    // Blocks of random sizes rise a few times in a row by chance, but not all through a run.
    const size_t left = kept.size() - first;
    if (consider(kept, first > 0 ? left / 2 : left)) {
      growth_.is_leak = counts.back() >= counts[from_] + 2;
    }
    if (left <= 3) return;
    consider(lows, left / 2);
    consider(peaks, left / 2);
  }

  // The end of a long run, or a very large leak, may leave only two or three marks. One kind of
  // block then has to be more numerous at each of them, beside older ones that are still there.
  void FindPileInFewSteps() {
    if (steps_.count() > 2) return;
    const std::vector<Moment>& marks = steps_.bounds;
    for (const Group& kind : GroupBy(all_, [&](auto& block) { return KindOf(block, names_); })) {
      const Levels counts = LiveThrough(kind.blocks, marks, marks, true);
      if (std::ranges::adjacent_find(counts, std::greater_equal()) != counts.end()) continue;
      const auto stays = [&](const Block* b) { return b->born <= marks.back() && b->died > end_; };
      if (counts.back() < 2 ||
          std::cmp_less(std::ranges::count_if(kind.blocks, stays), counts.back()))
        continue;
      if (counts.size() == 2 && counts.front() == 0) continue;
      const Levels levels = LiveThrough(kind.blocks, marks, marks);
      if (levels.back() <= levels.front()) continue;
      growth_.judged = growth_.is_leak = true;
      growth_.total = RiseOf(levels, levels.back() - levels.front(), steps_.count());
      AddHolder(kind, *growth_.total);
      leaked_kinds_.insert(KindOf(kind.sample(), names_));
      return;
    }
  }

  void NoteLeakedKinds() {
    if (!leaked_kinds_.empty()) return;
    absl::flat_hash_map<uint64_t, size_t> first_step;
    Levels unnamed;
    for (const Block* block : all_) {
      if (block->born <= Starts()[from_] || block->died <= end_) continue;
      if (block->born > Starts().back()) break;
      const uint64_t kind = KindOf(*block, names_);
      const size_t step =
          std::ranges::lower_bound(steps_.bounds, block->born) - steps_.bounds.begin();
      if (first_step.try_emplace(kind, step).first->second != step) leaked_kinds_.insert(kind);
      if (kind & Names::kBySize) unnamed.push_back(block->bytes);
    }
    // Sizes that seldom repeat are known by their range.
    std::ranges::sort(unnamed);
    const auto repeated = static_cast<size_t>(std::ranges::distance(std::ranges::unique(unnamed)));
    if (2 * repeated < unnamed.size()) {
      leaked_sizes_ = {unnamed.front(), unnamed[unnamed.size() - repeated - 1]};
    }
  }

  bool IsLikeTheLeak(const Block& block) const {
    const uint64_t kind = KindOf(block, names_);
    return leaked_kinds_.contains(kind) ||
           ((kind & Names::kBySize) && block.bytes >= leaked_sizes_.first &&
            block.bytes <= leaked_sizes_.second);
  }

  void FindHolders() {
    const bool piles_up = growth_.is_leak || !growth_.total;
    const std::vector<Moment> ends = Sampled(Ends().subspan(from_));
    const std::vector<Moment> starts = piles_up ? Sampled(Starts().subspan(from_)) : ends;
    const auto holder_of = [&](const Block& block) { return names_.HolderOrSizeId(block); };
    for (const Group& group : GroupBy(all_, holder_of)) {
      if (group.blocks.size() < 3) continue;
      const Levels levels = LiveThrough(group.blocks, starts, ends);
      if (const std::optional<Trend> trend = FindTrend(levels)) {
        AddHolder(group, RiseOf(levels, trend->bytes, steps_.count() - 1 - from_));
      }
    }
    std::ranges::stable_sort(growth_.holders, std::greater(), &Rise::bytes);
    growth_.holders.resize(std::min(growth_.holders.size(), kMostRisingHolders));
  }

  void AddHolder(const Group& group, Rise rise) {
    rise.name = names_.HolderOrSize(*group.blocks.back());
    growth_.holders.push_back(std::move(rise));
  }

  const History& history_;
  const Names& names_;
  const Blocks& all_;
  const Steps& steps_;
  const Moment end_;
  Growth growth_;
  size_t from_ = 0;    // the step at which the total begins to rise
  uint64_t jump_ = 0;  // a total that rises in stairs gains more than its mean in some steps
  absl::flat_hash_set<uint64_t> leaked_kinds_;
  std::pair<uint64_t, uint64_t> leaked_sizes_{1, 0};
};

// A single mark gives no whole step, but it shows that the first one fitted. The second needs more
// even with the same batch, by what the first has left behind, such as the optimizer's state.
void NoteFirstStep(const History& history, Moment end, Growth& growth) {
  if (history.step_ends.empty() || history.step_ends[0] > end) return;
  const Moment mark = history.step_ends[0];
  growth.follows_first_step = history.start == 0;
  growth.step_peak_bytes = std::ranges::max(std::span(history.live).first(mark + 1));
  growth.expected_peak_bytes = growth.step_peak_bytes + history.live[mark];
}

// A step may leave something that did not weigh on its own peak, such as an optimizer's new state.
// The next one then starts higher, and may fail well before it reaches its own.
uint64_t RerunBytes(const History& history, Moment end) {
  const auto next = std::ranges::upper_bound(history.step_ends, end);
  if (next - history.step_ends.begin() < 2) return 0;
  const Moment from = next[-2];
  const Moment to = next[-1];
  uint64_t stayed = 0;
  Levels passing(to - from + 1);  // by moment, as changes and then as levels
  for (const Block& block : history.blocks) {
    if (block.born > to) break;
    if (block.died > end) {
      stayed += block.bytes;
    } else if (block.born > from) {
      passing[block.born - from] += block.bytes;
      if (block.died <= to) passing[block.died - from] -= block.bytes;
    }
  }
  std::partial_sum(passing.begin(), passing.end(), passing.begin());
  return stayed + std::ranges::max(passing);
}

}  // namespace

Growth FindGrowth(const History& history, const Names& names) {
  Blocks all;
  all.reserve(history.blocks.size());
  for (const Block& block : history.blocks) all.push_back(&block);
  // What follows a failure, or the last step and allocation, is the program clearing up.
  Moment end = all.empty() ? 0 : all.back()->born;
  if (!history.step_ends.empty()) end = std::max(end, history.step_ends.back());
  if (history.failure != nullptr) end = history.failure->event;

  std::optional<Growth> best;
  for (const Steps& steps : FindSteps(history, end)) {
    Growth growth = GrowthFinder(history, names, all, steps, end).Find();
    // Where nothing else has grown, a rise that may be one forward pass is still worth a mention.
    const bool is_a_hint = best && !best->in_steps && !best->total && growth.total;
    if (!best || growth.grown_bytes() > 2 * best->grown_bytes() || is_a_hint) {
      best = std::move(growth);
    }
  }
  if (best->step_peak_bytes == 0) NoteFirstStep(history, end, *best);
  best->rerun_bytes = RerunBytes(history, end);
  return *std::move(best);
}

}  // namespace forebay::report
