// What a user's options come to on one device: defaults filled in, and conflicts refused.
#pragma once

#include <cstddef>
#include <limits>
#include <optional>
#include <string>

#include "device/device.h"
#include "forebay/pools.h"
#include "policies/options.h"

namespace forebay {

inline constexpr size_t kNoLimit = std::numeric_limits<size_t>::max();

struct DebugSettings {
  size_t red_zone = 0;
  bool poison = false;
  size_t quarantine = 0;
  bool check_streams = false;
  bool leak_report = false;
  bool annotate = false;
  bool cache = true;
  bool abort_on_report = false;

  bool writes_memory() const { return red_zone > 0 || poison || quarantine > 0; }
  // Whether a free must wait for the block's work.
  bool waits() const { return writes_memory() || annotate || !cache; }
  bool any() const { return waits() || check_streams || leak_report; }
};

struct Settings {
  forebay_memory_kind kind = FOREBAY_DEVICE_MEMORY;
  FitKind fit = FitKind::kBestFit;
  Growth growth = Growth::kOnDemand;
  BackingKind backing = BackingKind::kChunks;  // never kAuto
  std::string backing_reason;
  bool on_host = false;
  bool has_virtual_memory = false;
  bool is_default = false;     // the device's one default pool of its kind
  bool beside_graphs = false;  // it serves ordinary work while it has graphs
  bool for_one_graph = false;  // the service made it, for a capture that it noticed
  bool maps_chunks = false;    // each chunk is one handle, and no plain allocation
  bool views = false;
  double slack = 0.05;
  size_t page_size = 0;       // the most bytes in a fine page; a multiple of the granularity
  bool coarse_pages = false;  // whether larger ones are made too

  size_t limit = kNoLimit;
  size_t headroom = 0;
  std::optional<size_t> release_after_ms;
  size_t overflow = 0;
  Location place = Location::kDevice;  // until the pool is moved

  bool yield_cache = false;
  size_t keep = 0;
  size_t wait_for_memory_ms = 0;

  double fraction = 0.92;
  double reserve_fraction = 0.05;
  bool reserve_binds = false;  // under on_demand, only if the user set it
  size_t initial_bytes = 0;    // 0: by the fraction, or by need
  size_t realloc_bytes = 0;
  // The device's, where no option sizes a step. Unlike options, they give way to a lack of room.
  size_t preferred_initial = 0;
  size_t preferred_realloc = 0;
  size_t largest_step = kNoLimit;
  size_t min_chunk = 0;
  std::optional<size_t> max_chunk;
  size_t padding = 0;
  size_t granularity = 0;  // the unit of growth

  DebugSettings debug;
};

// For a pool that the service makes for one graph: the default pool's blocks and backing, but no
// memory ahead of need, since there may be hundreds.
Settings ForOneGraph(Settings settings);

// What `debug` and `annotate` make of the debug options that are not set.
DebugSettings ResolveDebug(const Options& options);

// A search for a bug should cover every pool, so a pool takes the device's debug options where it
// has none of its own, and where they do not conflict with what it is.
Options WithDebugOf(const Options& device, Options own, bool keeps_segments);

// Other jobs deal with the whole device, so a pool of its memory takes the device's options about
// them where it has none of its own.
Options AmongJobsAs(const Options& device, Options own);

// The option that asks for the `pages` backing, or null if none does.
const char* NeedsPages(const Options& options);

// The same for the device's host pages.
const char* NeedsHostPages(const Options& options);

// Refuses options that cannot hold together on any device.
absl::Status CheckConflicts(const Options& options);

// On a smaller device, a `limit` that is a share has no room for the chunks that the options name.
size_t LeastTotal(const Options& options);

// `total` is the memory that shares are of, and matters only if HasShares. `virtual_memory` is the
// device's answer when asked for that capability.
absl::StatusOr<Settings> Resolve(const Options& options, const DeviceTraits& device, size_t total,
                                 const absl::Status& virtual_memory);

}  // namespace forebay
