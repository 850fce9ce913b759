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

struct Settings {
  forebay_memory_kind kind = FOREBAY_DEVICE_MEMORY;
  FitKind fit = FitKind::kBestFit;
  Growth growth = Growth::kOnDemand;
  BackingKind backing = BackingKind::kChunks;  // never kAuto
  std::string backing_reason;
  bool has_virtual_memory = false;
  bool maps_chunks = false;  // each chunk is one handle, and no plain allocation
  bool views = false;
  double slack = 0.05;

  size_t limit = kNoLimit;
  size_t headroom = 0;
  std::optional<size_t> release_after_ms;

  double fraction = 0.92;
  double reserve_fraction = 0.05;
  bool reserve_binds = false;  // under on_demand, only if the user set it
  size_t initial_bytes = 0;    // 0: by the fraction, or by need
  size_t realloc_bytes = 0;
  size_t min_chunk = 0;
  std::optional<size_t> max_chunk;
  size_t padding = 0;
  size_t granularity = 0;  // the unit of growth
  // Addresses cost nothing, but a process has only some 500 ranges of this size.
  size_t max_reservation = 256 * kGiB;
};

// For a pool that the service makes for one graph: the default pool's blocks and backing, but no
// memory ahead of need, and few addresses, since there may be hundreds.
Settings ForOneGraph(Settings settings);

// Refuses options that cannot hold together on any device.
absl::Status CheckConflicts(const Options& options);

// `virtual_memory` is the device's answer when asked for that capability.
absl::StatusOr<Settings> Resolve(const Options& options, const DeviceTraits& device,
                                 const absl::Status& virtual_memory);

}  // namespace forebay
