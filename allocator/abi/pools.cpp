// Options, pools, tags and counters.
#include "allocator/abi/boundary.h"
#include "allocator/abi/observing.h"
#include "allocator/base/tags.h"

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

forebay_status forebay_configure(forebay_device* device, const char* options) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(options);
    return served.options().Configure(options);
  });
}

forebay_status forebay_get_config(forebay_device* device, forebay_config* config,
                                  size_t config_size) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_ASSIGN_OR_RETURN(const forebay_config described, served.options().Describe());
    return CopyOut(described, config, config_size);
  });
}

forebay_status forebay_set_limit(forebay_device* device, uint64_t bytes) {
  return WithDevice(device, [&](ServedDevice& served) { return served.limit().Set(bytes); });
}

forebay_status forebay_set_framework_limit(forebay_device* device, uint64_t bytes) {
  return WithDevice(device,
                    [&](ServedDevice& served) { return served.limit().SetForFramework(bytes); });
}

forebay_status forebay_get_limit(forebay_device* device, uint64_t* bytes) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(bytes);
    FOREBAY_ASSIGN_OR_RETURN(const DeviceBudget* budget, served.registry().Budget());
    *bytes = budget->limit();
    return absl::OkStatus();
  });
}

forebay_status forebay_default_pool(forebay_device* device, forebay_pool** pool) {
  return forebay_default_pool_of(device, FOREBAY_DEVICE_MEMORY, pool);
}

forebay_status forebay_default_pool_of(forebay_device* device, forebay_memory_kind kind,
                                       forebay_pool** pool) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(pool);
    FOREBAY_ASSIGN_OR_RETURN(ServedPool* const found, served.registry().DefaultPool(kind));
    *pool = ToC(found);
    return absl::OkStatus();
  });
}

forebay_status forebay_pool_create(forebay_device* device, const char* name, const char* options,
                                   forebay_pool** pool) {
  forebay_pool_spec spec{};
  spec.name = name;
  spec.options = options;
  return forebay_pool_create_from(device, &spec, sizeof spec, pool);
}

forebay_status forebay_pool_create_from(forebay_device* device, const forebay_pool_spec* spec,
                                        size_t spec_size, forebay_pool** pool) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(spec);
    FOREBAY_REQUIRE(pool);
    const forebay_pool_spec complete = CopyIn(*spec, spec_size, {});
    if (complete.name == nullptr) return NullArgument("name");
    FOREBAY_ASSIGN_OR_RETURN(ServedPool* const created, served.registry().Create(complete));
    *pool = ToC(created);
    return absl::OkStatus();
  });
}

forebay_status forebay_pool_destroy(forebay_pool* pool) {
  return WithPool(pool, [](ServedPool& served) {
    FOREBAY_RETURN_IF_ERROR(DeviceOf(served).children().CheckNoneIsLeftAsleep(served));
    return DeviceOf(served).registry().Destroy(served);
  });
}

forebay_status forebay_trim(forebay_pool* pool, uint64_t target_bytes) {
  return WithPool(pool,
                  [&](ServedPool& served) { return DeviceOf(served).Trim(served, target_bytes); });
}

forebay_status forebay_trim_pools(forebay_device* device, uint64_t target_bytes) {
  return WithDevice(device, [&](ServedDevice& served) { return served.TrimAll(target_bytes); });
}

forebay_status forebay_pool_sleep(forebay_pool* pool, forebay_sleep_mode mode) {
  return WithPool(pool, [&](ServedPool& served) {
    const ChildPools& children = DeviceOf(served).children();
    if (mode == FOREBAY_KEEP_CONTENTS || mode == FOREBAY_DISCARD_CONTENTS)
      return children.Sleep(served, mode, mode);
    if (mode == FOREBAY_KEEP_CHILDRENS_CONTENTS)
      return children.Sleep(served, FOREBAY_DISCARD_CONTENTS, FOREBAY_KEEP_CONTENTS);
    return Error(FOREBAY_INVALID_ARGUMENT, "%d is no way to sleep", static_cast<int>(mode));
  });
}

forebay_status forebay_pool_wake(forebay_pool* pool) {
  return WithPool(pool,
                  [](ServedPool& served) { return DeviceOf(served).children().Wake(served); });
}

forebay_status forebay_add_oom_callback(forebay_pool* pool, forebay_oom_callback callback,
                                        void* context) {
  return WithPool(pool, [&](ServedPool& served) -> absl::Status {
    FOREBAY_REQUIRE(callback);
    served.AddCallback({callback, context});
    return absl::OkStatus();
  });
}

forebay_status forebay_remove_oom_callback(forebay_pool* pool, forebay_oom_callback callback,
                                           void* context) {
  return WithPool(pool, [&](ServedPool& served) {
    if (served.RemoveCallback({callback, context})) return absl::OkStatus();
    return Error(FOREBAY_INVALID_ARGUMENT, "pool \"%s\" has no such callback", served.name());
  });
}

forebay_status forebay_find_tag(const char* name, forebay_tag* tag) {
  return Guard([&]() -> absl::Status {
    FOREBAY_REQUIRE(name);
    FOREBAY_REQUIRE(tag);
    FOREBAY_ASSIGN_OR_RETURN(*tag, Tags::Get().Find(name));
    return absl::OkStatus();
  });
}

forebay_status forebay_visit_tags(forebay_pool* pool,
                                  void (*visit)(void* context, const char* name,
                                                uint64_t live_bytes, uint64_t blocks),
                                  void* context) {
  return WithPool(pool, [&](ServedPool& served) -> absl::Status {
    FOREBAY_REQUIRE(visit);
    for (const auto& [name, holding] : served.RankHolders()) {
      visit(context, name.c_str(), holding.live_bytes, holding.blocks);
    }
    return absl::OkStatus();
  });
}

forebay_status forebay_get_stats(forebay_pool* pool, forebay_stats* stats, size_t stats_size) {
  return WithPool(
      pool, [&](ServedPool& served) { return CopyOut(ObservedStats(served), stats, stats_size); });
}

forebay_status forebay_get_device_stats(forebay_device* device, forebay_stats* stats,
                                        size_t stats_size) {
  return WithDevice(device, [&](ServedDevice& served) {
    return CopyOut(served.registry().Totals(), stats, stats_size);
  });
}

forebay_status forebay_visit_pools(forebay_device* device,
                                   void (*visit)(void* context, const char* name,
                                                 forebay_memory_kind kind,
                                                 const forebay_stats* stats),
                                   void* context) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(visit);
    for (const SharedPool& each : served.pools().Own()) {
      const forebay_stats stats = ObservedStats(*each);
      visit(context, each->name().c_str(), each->kind(), &stats);
    }
    return absl::OkStatus();
  });
}

forebay_status forebay_reset_peaks(forebay_pool* pool) {
  return WithPool(pool, [](ServedPool& served) {
    served.ResetPeaks(PeaksOf::kPool);
    if (served.is_default()) DeviceOf(served).registry().ResetPeaks(served.kind());
    return absl::OkStatus();
  });
}

forebay_status forebay_validate(forebay_pool* pool) {
  return WithPool(pool, [](ServedPool& served) { return served.pool().Validate(); });
}
