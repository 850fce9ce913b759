#include "policies/sizing.h"

#include <algorithm>
#include <bit>

#include "policies/units.h"

namespace forebay {
namespace {

constexpr char kInitialOption[] = "initial_gpu_memory_in_mb";
constexpr char kReallocOption[] = "reallocate_gpu_memory_in_mb";

size_t Scale(size_t bytes, double factor) {
  return static_cast<size_t>(static_cast<double>(bytes) * factor);
}

absl::Status ChunkTooLarge(const char* option, size_t bytes, size_t available,
                           const char* where = "") {
  return Error(FOREBAY_OUT_OF_MEMORY,
               "resource exhausted: %s asks for a chunk of %s, but only %s is available%s", option,
               FormatSize(bytes), FormatSize(available), where);
}

// The one rule for a chunk size that the user set. The pool, `forebay config` and `forebay tune`
// must agree on it, or one would recommend what another refuses.
bool ChunkFits(const Settings& settings, size_t bytes, size_t room) {
  return RoundDown(bytes, settings.granularity) <= room;
}

size_t ChunkOrFraction(const Settings& settings, bool first, size_t available) {
  if (const size_t set = first ? settings.initial_bytes : settings.realloc_bytes) return set;
  const size_t preferred = first ? settings.preferred_initial : settings.preferred_realloc;
  if (preferred == 0 && settings.growth == Growth::kOnDemand) return 0;
  const size_t wanted = preferred > 0 ? preferred : Scale(available, settings.fraction);
  return std::min({wanted, available, settings.limit, settings.largest_step});
}

// A small step looks a little ahead, in proportion to the pool, to save driver calls. Holes in
// different chunks never join, so a chunk takes a whole number of requests.
size_t StepByNeed(const Settings& settings, GrowthState state, size_t need) {
  if (settings.kind == FOREBAY_PINNED_MEMORY) return std::max(need, kMiB);  // it is too dear
  if (settings.backing == BackingKind::kPages) {
    if (state.request >= settings.granularity) return need;  // its pages end where it does
    return std::max(need, std::min(state.held / 1024, 8 * kMiB));
  }
  return need * std::max<size_t>(1, std::min(state.held / 16, 32 * kMiB) / need);
}

size_t UnsizedStep(const Settings& settings, GrowthState state, size_t need) {
  const size_t preferred =
      state.held == 0 ? settings.preferred_initial : settings.preferred_realloc;
  if (preferred > 0) return preferred;
  if (settings.growth == Growth::kOnDemand) return StepByNeed(settings, state, need);
  return RoundDown(Scale(state.available, settings.fraction), settings.granularity);
}

}  // namespace

size_t AvailableBytes(const Settings& settings, size_t free_bytes) {
  const size_t available = Scale(free_bytes, 1 - settings.reserve_fraction);
  return available < settings.min_chunk ? 0 : available;
}

size_t UsableBytes(const Settings& settings, size_t free_bytes, size_t held) {
  const size_t usable = SaturatingSub(free_bytes, settings.headroom);
  if (!settings.reserve_binds) return usable;
  const size_t counted = settings.growth == Growth::kOnDemand ? held : 0;
  return std::min(usable, SaturatingSub(AvailableBytes(settings, free_bytes + counted), counted));
}

size_t PinnableBytes(MemoryInfo host) { return SaturatingSub(host.free, host.total / 10); }

absl::StatusOr<ChunkSizes> SizeChunks(const Settings& settings, size_t free_bytes) {
  ChunkSizes sizes{.available = UsableBytes(settings, free_bytes)};
  for (const bool first : {true, false}) {
    const size_t bytes = ChunkOrFraction(settings, first, sizes.available);
    if (!ChunkFits(settings, bytes, sizes.available)) {
      return ChunkTooLarge(first ? kInitialOption : kReallocOption, bytes, sizes.available);
    }
    (first ? sizes.initial : sizes.realloc) = std::min(bytes, sizes.available);
  }
  const bool preallocates = settings.growth == Growth::kPreallocate;
  sizes.max_chunk =
      settings.max_chunk.value_or(preallocates ? std::max(sizes.initial, sizes.realloc) : 0);
  return sizes;
}

size_t DirectThreshold(const Settings& settings, size_t total_bytes) {
  if (settings.max_chunk) return *settings.max_chunk;
  if (settings.growth == Growth::kOnDemand) return kNoLimit;
  const size_t usable = UsableBytes(settings, total_bytes);
  return std::max(ChunkOrFraction(settings, /*first=*/true, usable),
                  ChunkOrFraction(settings, /*first=*/false, usable));
}

size_t WithSlack(const Settings& settings, size_t live) {
  return RoundUp(Scale(live, 1 + settings.slack), settings.granularity);
}

size_t PlannedCapacity(const Settings& settings, size_t capacity) {
  if (!settings.views || StepsAreSized(settings)) return capacity;
  return RoundDown(capacity, std::max(std::bit_floor(capacity) / 128, settings.granularity));
}

bool StepsAreSized(const Settings& settings) {
  return settings.growth == Growth::kPreallocate || settings.initial_bytes > 0 ||
         settings.realloc_bytes > 0;
}

absl::StatusOr<size_t> StepBytes(const Settings& settings, GrowthState state, size_t need) {
  const size_t unit = settings.granularity;
  if (need > state.room) return 0;
  const bool first = state.held == 0;
  size_t step = first ? settings.initial_bytes : settings.realloc_bytes;
  if (!ChunkFits(settings, step, state.room)) {
    const bool limited = state.room < RoundDown(state.available, unit);
    return ChunkTooLarge(first ? kInitialOption : kReallocOption, step, state.room,
                         limited ? " under the limit" : "");
  }
  if (step == 0) step = std::min(UnsizedStep(settings, state, need), settings.largest_step);
  return std::min(RoundUp(std::max(step, need), unit), state.room);
}

std::vector<size_t> CutIntoPages(const Settings& settings, size_t bytes, size_t most) {
  std::vector<size_t> pages;
  for (size_t count = (bytes + most - 1) / most; count > 0; --count) {
    pages.push_back(RoundUp(bytes / count, settings.granularity));
    bytes -= pages.back();
  }
  return pages;
}

size_t ChunkCeiling(const Settings& settings, size_t highest_live) {
  if (StepsAreSized(settings)) return kNoLimit;
  const size_t with_slack = WithSlack(settings, highest_live);
  if (settings.kind != FOREBAY_DEVICE_MEMORY) return with_slack;
  // Chunks never join, so a training step needs more than the slack, or it would fault in new pages
  // each time.
  return settings.on_host ? with_slack + (with_slack / 5) + (64 * kMiB) : kNoLimit;
}

}  // namespace forebay
