#include "policies/settings.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "policies/units.h"

namespace forebay {
namespace {

// An option as it is named in a message, or null.
using Mention = const char*;

Mention AsksToPreallocate(const Options& options) {
  if (options.growth == Growth::kPreallocate) return "growth=preallocate";
  if (options.fraction_of_gpu_memory_to_use) return "fraction_of_gpu_memory_to_use";
  return nullptr;
}

Mention NeedsChunks(const Options& options) {
  if (options.backing == BackingKind::kChunks) return "backing=chunks";
  if (options.fit == FitKind::kBuddy) return "fit=buddy";
  if (options.annotate == true) return "annotate=on";
  return AsksToPreallocate(options);
}

absl::Status Conflict(Mention first, Mention second, const char* why) {
  return Error(FOREBAY_BAD_OPTION, "%s conflicts with %s: %s", first, second, why);
}

absl::Status CheckChunksFit(const Options& options, size_t limit) {
  if (options.initial_gpu_memory_in_mb > limit / kMiB) {
    return Conflict("initial_gpu_memory_in_mb", "limit", "the chunk is larger than the limit");
  }
  if (options.reallocate_gpu_memory_in_mb > limit / kMiB) {
    return Conflict("reallocate_gpu_memory_in_mb", "limit", "the chunk is larger than the limit");
  }
  return absl::OkStatus();
}

// Whoever writes limit=20 means gigabytes, and would otherwise see only that every request fails.
// It is legal all the same. Options are resolved many times over, so this speaks once.
void WarnOfMissingUnit(const std::optional<Portion>& limit) {
  static std::atomic<bool> has_warned{false};
  if (!limit || !limit->lacks_unit() || limit->amount() >= kMiB) return;
  if (has_warned.exchange(true)) return;
  absl::FPrintF(stderr,
                "forebay: limit=%1$d has no unit, so it means %1$d bytes. If you meant more, write "
                "a unit, as in limit=%1$d%2$s.\n",
                limit->amount(), limit->amount() < 1024 ? "GiB" : "MiB");
}

absl::Status ResolvePortions(const Options& options, size_t total, Settings& settings) {
  WarnOfMissingUnit(options.limit);
  settings.limit = BytesOf(options.limit, total).value_or(kNoLimit);
  settings.headroom = BytesOf(options.headroom, total).value_or(0);
  settings.overflow = BytesOf(options.overflow, total).value_or(0);
  settings.keep = BytesOf(options.keep, total).value_or(0);
  if (settings.limit == 0) {
    return Error(FOREBAY_BAD_OPTION, "limit is too small a share of %s to come to a byte",
                 FormatSize(total));
  }
  return CheckChunksFit(options, settings.limit);
}

// Empty if pages can serve.
std::string WhyNotPages(const Options& options, const DeviceTraits& device,
                        const absl::Status& virtual_memory) {
  if (const Mention option = NeedsChunks(options)) return absl::StrCat(option, " is set");
  if (!virtual_memory.ok()) return std::string(virtual_memory.message());
  if (options.min_chunk_size > device.granularity) return "min_chunk_size is larger than a page";
  if (device.pages_on_request && NeedsPages(options) == nullptr) {
    return absl::StrCat("the ", device.backend, " device maps pages only when asked to");
  }
  return "";
}

absl::Status AdoptChunkSizes(const Options& options, const DeviceTraits& device,
                             Settings& settings) {
  if (!options.fraction_of_gpu_memory_to_use) {
    settings.preferred_initial = device.initial_chunk;
    settings.preferred_realloc = device.later_chunk;
  }
  if (device.max_chunk == 0 || options.max_chunk_size) return absl::OkStatus();
  if (std::max(settings.initial_bytes, settings.realloc_bytes) > device.max_chunk) {
    return Conflict(settings.initial_bytes > device.max_chunk ? "initial_gpu_memory_in_mb"
                                                              : "reallocate_gpu_memory_in_mb",
                    "the device's max_chunk_size", "the first is larger than the second");
  }
  const size_t unit = settings.granularity;
  settings.largest_step = std::max(RoundDown(device.max_chunk, unit), unit);
  // Buddy rounds a request up to a power of two, and may need a little more to align it.
  const bool buddy = settings.fit == FitKind::kBuddy;
  settings.max_chunk =
      buddy ? std::max(std::bit_floor(settings.largest_step - 1), unit) : settings.largest_step;
  return absl::OkStatus();
}

// Each hole strands about one page, and each page takes as long to map as any other. Twice a GPU's
// least page halves that time, and what it strands is still lost in the rounding of the blocks.
absl::Status ResolvePageSize(const Options& options, Settings& settings) {
  constexpr size_t kFinePage = 4 * kMiB;
  const size_t chosen = options.page_size.value_or(0);
  if (chosen % settings.granularity != 0) {
    return Error(FOREBAY_BAD_OPTION, "page_size must be a multiple of the device's %s, not %s",
                 FormatSize(settings.granularity), FormatSize(chosen));
  }
  settings.page_size = chosen > 0 ? chosen : RoundUp(kFinePage, settings.granularity);
  settings.coarse_pages = chosen == 0;
  return absl::OkStatus();
}

}  // namespace

DebugSettings ResolveDebug(const Options& options) {
  const bool debug = options.debug.value_or(false);
  const bool annotate = options.annotate.value_or(false);
  return {.red_zone = options.red_zone.value_or(debug || annotate ? 256 : 0),
          .poison = options.poison.value_or(debug),
          .quarantine = options.quarantine.value_or(debug || annotate ? 64 * kMiB : 0),
          .check_streams = options.check_streams.value_or(debug),
          .leak_report = options.leak_report.value_or(debug),
          .annotate = annotate,
          .cache = options.cache.value_or(true),
          .abort_on_report = options.abort_on_report.value_or(false)};
}

Options WithDebugOf(const Options& device, Options own, bool keeps_segments) {
  const auto inherit = [&](auto... members) {
    ((own.*members = own.*members ? own.*members : device.*members), ...);
  };
  inherit(&Options::debug, &Options::red_zone, &Options::poison, &Options::quarantine,
          &Options::check_streams, &Options::leak_report);
  if (NeedsPages(own) == nullptr) inherit(&Options::annotate);
  if (!keeps_segments) inherit(&Options::cache);
  if (ResolveDebug(own).any()) inherit(&Options::abort_on_report);
  return own;
}

Options AmongJobsAs(const Options& device, Options own) {
  Options inherited;
  inherited.yield_cache = device.yield_cache;
  inherited.keep = device.keep;
  inherited.wait_for_memory_ms = device.wait_for_memory_ms;
  inherited.cooperate = device.cooperate;
  return WithDefaults(std::move(own), inherited);
}

const char* NeedsPages(const Options& options) {
  if (options.backing == BackingKind::kPages) return "backing=pages";
  if (options.views == true) return "views=on";
  if (options.slack) return "slack";
  if (options.page_size > size_t{0}) return "page_size";
  return NeedsHostPages(options);
}

const char* NeedsHostPages(const Options& options) {
  if (options.place == Location::kHost) return "place=host";
  return AllowsOverflow(options) ? "overflow" : nullptr;
}

absl::Status CheckConflicts(const Options& options) {
  if (options.growth == Growth::kOnDemand && options.fraction_of_gpu_memory_to_use) {
    return Conflict("growth=on_demand", "fraction_of_gpu_memory_to_use",
                    "the fraction sizes preallocated chunks; to cap memory, set limit");
  }
  if (NeedsPages(options) != nullptr && NeedsChunks(options) != nullptr) {
    return Conflict(NeedsPages(options), NeedsChunks(options),
                    "the first needs the pages backing, and the second needs chunks");
  }
  if (options.slack && options.views == false) {
    return Conflict("slack", "views=off", "slack says when to try a view");
  }
  if (options.place == Location::kHost && (options.max_chunk_size || options.cache == false)) {
    return Conflict("place=host", options.max_chunk_size ? "max_chunk_size" : "cache=off",
                    "the second takes plain allocations, which are on the device");
  }
  if (AllowsOverflow(options) && options.cache == false) {
    return Conflict("overflow", "cache=off",
                    "the second takes plain allocations, which cannot overflow");
  }
  if (options.cooperate == false && options.yield_cache == true) {
    return Conflict("yield_cache=on", "cooperate=off", "no job could ask for the cache");
  }
  if (options.max_chunk_size && options.max_chunk_size < options.min_chunk_size) {
    return Conflict("max_chunk_size", "min_chunk_size", "the first is smaller than the second");
  }
  if (options.abort_on_report == true && !ResolveDebug(options).any()) {
    return Conflict("abort_on_report=on", "debug=off", "no check is on that could report");
  }
  if (!options.limit || options.limit->is_share()) return absl::OkStatus();
  return CheckChunksFit(options, options.limit->amount());
}

size_t LeastTotal(const Options& options) {
  if (!options.limit || !options.limit->is_share()) return 0;
  const size_t chunk_in_mb = std::max(options.initial_gpu_memory_in_mb.value_or(0),
                                      options.reallocate_gpu_memory_in_mb.value_or(0));
  return options.limit->LeastTotalFor(std::max<size_t>(chunk_in_mb * kMiB, 1));
}

absl::StatusOr<Settings> Resolve(const Options& options, const DeviceTraits& device, size_t total,
                                 const absl::Status& virtual_memory) {
  FOREBAY_RETURN_IF_ERROR(CheckConflicts(options));
  Settings settings;
  settings.on_host = device.is_host;
  settings.has_virtual_memory = virtual_memory.ok();
  settings.backing_reason = WhyNotPages(options, device, virtual_memory);
  if (settings.backing_reason.empty()) {
    settings.backing = BackingKind::kPages;
    settings.backing_reason = "the device has virtual memory";
    settings.views = options.views.value_or(true);
  } else if (const Mention option = NeedsPages(options)) {
    return Error(FOREBAY_BAD_OPTION, "%s cannot be honoured: %s", option, settings.backing_reason);
  }
  settings.fit = options.fit.value_or(settings.fit);
  if (AsksToPreallocate(options) != nullptr) settings.growth = Growth::kPreallocate;
  settings.slack = options.slack.value_or(settings.slack);

  FOREBAY_RETURN_IF_ERROR(ResolvePortions(options, total, settings));
  settings.release_after_ms = options.release_after_ms;
  settings.place = options.place.value_or(Location::kDevice);
  settings.yield_cache = options.yield_cache.value_or(false);
  settings.wait_for_memory_ms = options.wait_for_memory_ms.value_or(0);

  settings.fraction = options.fraction_of_gpu_memory_to_use.value_or(settings.fraction);
  settings.reserve_fraction = options.reserve_fraction.value_or(settings.reserve_fraction);
  settings.reserve_binds = options.reserve_fraction || settings.growth == Growth::kPreallocate;
  settings.initial_bytes = options.initial_gpu_memory_in_mb.value_or(0) * kMiB;
  settings.realloc_bytes = options.reallocate_gpu_memory_in_mb.value_or(0) * kMiB;
  settings.min_chunk = options.min_chunk_size.value_or(device.min_chunk);
  settings.max_chunk = options.max_chunk_size;
  settings.padding = options.extra_padding.value_or(device.padding);
  settings.debug = ResolveDebug(options);
  settings.granularity = std::max(device.granularity, settings.min_chunk);
  if (settings.max_chunk && settings.max_chunk < settings.min_chunk) {
    return Conflict("max_chunk_size", "the device's min_chunk_size",
                    "the first is smaller than the second");
  }
  FOREBAY_RETURN_IF_ERROR(ResolvePageSize(options, settings));
  FOREBAY_RETURN_IF_ERROR(AdoptChunkSizes(options, device, settings));
  return settings;
}

Settings ForOneGraph(Settings settings) {
  settings.is_default = false;
  settings.for_one_graph = true;
  settings.growth = Growth::kOnDemand;
  settings.initial_bytes = 0;
  settings.realloc_bytes = 0;
  settings.preferred_initial = 0;
  settings.preferred_realloc = 0;
  settings.max_chunk.reset();
  settings.release_after_ms.reset();
  settings.keep = 0;
  return settings;
}

}  // namespace forebay
