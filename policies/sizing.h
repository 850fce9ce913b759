// How much to take from a device, as pure functions of the settings and the device's state.
#pragma once

#include <cstddef>
#include <vector>

#include "device/status.h"
#include "policies/settings.h"

namespace forebay {

// A device is cut into at least this many pages, so that a small one strands as little of itself.
inline constexpr size_t kFewestPages = 4096;

// Free bytes x (1 - reserve_fraction), or 0 when that is below the smallest chunk.
size_t AvailableBytes(const Settings& settings, size_t free_bytes);

// How much of the free bytes a pool may take, after `headroom`, and the reserve where it binds.
// Under on_demand the reserve counts the bytes `held` too, or many small steps would wear it away.
size_t UsableBytes(const Settings& settings, size_t free_bytes, size_t held = 0);

// How much of a machine's memory may be pinned. Pinned pages can be neither swapped nor reclaimed,
// so the last tenth stays for the program's own heap and for everything else on the machine.
size_t PinnableBytes(MemoryInfo host);

// Under on_demand a size is 0 unless an option or the device sets it, since requests decide.
struct ChunkSizes {
  size_t available = 0;
  size_t initial = 0;
  size_t realloc = 0;
  size_t max_chunk = 0;
};

// The steps of an empty pool on a device with `free_bytes`. A chunk size that the user set is
// FOREBAY_OUT_OF_MEMORY here exactly if StepBytes would refuse it.
absl::StatusOr<ChunkSizes> SizeChunks(const Settings& settings, size_t free_bytes);

// Requests above this go straight to the device and straight back.
// It goes by the whole device, so that a moment when others fill it does not set it for good.
size_t DirectThreshold(const Settings& settings, size_t total_bytes);

// How much a pool may hold, with `live` bytes at the most, before it should try a view.
size_t WithSlack(const Settings& settings, size_t live);

// The capacity that a pool with views plans for: the real one, rounded down by less than 0.8%. The
// rest is a last resort. So devices of nearly equal size get the same decisions, and a little more
// memory cannot change a run's course for the worse.
size_t PlannedCapacity(const Settings& settings, size_t capacity);

// Whether options, and not requests, decide how much the pool takes at a time.
bool StepsAreSized(const Settings& settings);

// A pool as it is about to grow.
struct GrowthState {
  size_t request = 0;
  size_t held = 0;
  size_t available = 0;  // UsableBytes of the device now
  size_t room = 0;       // the same within the limits; a multiple of the granularity
};

// How much to take when `need` bytes are missing: a multiple of the granularity, at most the room.
// 0 when the need itself does not fit; an error when it is a chunk size option that does not.
absl::StatusOr<size_t> StepBytes(const Settings& settings, GrowthState state, size_t need);

// The sizes of the fewest pages, of nearly equal size and at most `most`, that add up to `bytes`.
// All are multiples of the granularity.
std::vector<size_t> CutIntoPages(const Settings& settings, size_t bytes, size_t most);

// The CPU's memory has no capacity that would stop a pool from keeping a chunk of every size that
// it has ever served. So before it grows past this, it gives back idle chunks. kNoLimit for a
// GPU's.
size_t ChunkCeiling(const Settings& settings, size_t highest_live);

}  // namespace forebay
