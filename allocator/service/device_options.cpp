#include "allocator/service/device_options.h"

#include <cstdlib>

namespace forebay {

absl::Status DeviceOptions::Configure(std::string_view text) {
  FOREBAY_RETURN_IF_ERROR(LearnTotal(text));
  const LockGuard lock(service_mutex);
  if (!pools_.IsEmpty()) {
    return Error(FOREBAY_IN_USE, "%s already has a pool; set its options before the first use",
                 device_.name());
  }
  FOREBAY_ASSIGN_OR_RETURN(const Options current, Current());
  FOREBAY_ASSIGN_OR_RETURN(const Options changed, ParseOptions(text, current));
  FOREBAY_ASSIGN_OR_RETURN(const Settings settings, Resolve(changed, total_));
  if (changed.limit != current.limit) gpu_.Propose(settings.limit);
  options_ = changed;
  return absl::OkStatus();
}

absl::Status DeviceOptions::Suggest(std::string_view text) {
  FOREBAY_ASSIGN_OR_RETURN(const Options suggested, ParseOptions(text));
  FOREBAY_RETURN_IF_ERROR(LearnTotal(text));
  const LockGuard lock(service_mutex);
  FOREBAY_ASSIGN_OR_RETURN(const Options current, Current());
  const Options merged = WithDefaults(current, suggested);
  if (pools_.IsEmpty() && Resolve(merged, total_).ok()) options_ = merged;
  return absl::OkStatus();
}

absl::StatusOr<forebay_config> DeviceOptions::Describe() {
  device_.TryOutCapabilities();
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, device_.Memory());
  const LockGuard lock(service_mutex);
  FOREBAY_ASSIGN_OR_RETURN(const Options options, Current());
  FOREBAY_ASSIGN_OR_RETURN(const Settings settings, Resolve(options, memory.total));
  // Once a pool has started, the chunk that no longer fits may be the one that it holds.
  const bool may_hold_it = !pools_.IsEmpty() && !SizeChunks(settings, memory.free).ok();
  FOREBAY_ASSIGN_OR_RETURN(const ChunkSizes sizes,
                           SizeChunks(settings, may_hold_it ? memory.total : memory.free));
  if (backing_reason_ != settings.backing_reason) backing_reason_ = settings.backing_reason;
  return forebay_config{
      .fit = settings.fit == FitKind::kBuddy ? "buddy" : "best_fit",
      .growth = settings.growth == Growth::kPreallocate ? "preallocate" : "on_demand",
      .backing = settings.backing == BackingKind::kPages ? "pages" : "chunks",
      .backing_reason = backing_reason_.c_str(),
      .available_bytes = sizes.available,
      .initial_bytes = sizes.initial,
      .realloc_bytes = sizes.realloc,
      .min_chunk_bytes = settings.min_chunk,
      .max_chunk_bytes = sizes.max_chunk,
      .padding_bytes = settings.padding,
      .views = settings.views ? 1 : 0,
      .free_waits = options.free_waits.value_or(true) ? 1 : 0,
      .native_ipc = options.ipc == Ipc::kNative ? 1 : 0,
      .red_zones = settings.debug.red_zone > 0 ? 1 : 0};
}

absl::StatusOr<Options> DeviceOptions::Current() const {
  return options_ ? *options_ : OfEnvironment();
}

absl::StatusOr<Options> DeviceOptions::OfEnvironment() {
  const char* text = std::getenv("FOREBAY_CONF");  // NOLINT(concurrency-mt-unsafe)
  absl::StatusOr<Options> options = ParseOptions(text != nullptr ? text : "");
  if (options.ok()) return options;
  return Error(FOREBAY_BAD_OPTION, "in FOREBAY_CONF: %s", options.status().message());
}

absl::StatusOr<Settings> DeviceOptions::Resolve(const Options& options, size_t total,
                                                const forebay_pool_spec& spec) const {
  FOREBAY_ASSIGN_OR_RETURN(Settings settings, Upstream::Resolve(device_, spec, options, total));
  FOREBAY_RETURN_IF_ERROR(Debugger::CheckPossible(device_, settings));
  return settings;
}

absl::Status DeviceOptions::LearnTotal(std::string_view text) {
  if (total_ > 0) return absl::OkStatus();
  if (!HasShares(ParseOptions(text).value_or(Options{}))) {
    const LockGuard lock(service_mutex);
    if (!HasShares(Current().value_or(Options{}))) return absl::OkStatus();
  }
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory, device_.Memory());
  total_ = memory.total;
  return absl::OkStatus();
}

}  // namespace forebay
