// Standing in for a framework's own allocator.
#include "forebay/frameworks.h"

#include "allocator/abi/boundary.h"
#include "allocator/abi/scopes.h"

namespace forebay {
namespace {

size_t AbsentBytes(ServedPool& served, const forebay_stats& stats) {
  if (stats.sleeping_bytes > 0 || stats.host_bytes > 0) return stats.live_bytes;
  if (stats.overflow_bytes == 0) return 0;
  size_t bytes = 0;
  for (const OverflowTally::Share& share : served.pool().OverflowByTag()) bytes += share.bytes;
  return std::min<size_t>(bytes, stats.live_bytes);
}

}  // namespace
}  // namespace forebay

using namespace forebay;  // NOLINT(google-build-using-namespace): the C ABI has no namespace

forebay_status forebay_get_totals(forebay_device* device, forebay_memory_kind kind,
                                  forebay_totals* totals, size_t totals_size) {
  return WithDevice(device, [&](ServedDevice& served) {
    forebay_totals sum{};
    const Pools pools = served.pools().Own(kind);
    for (const SharedPool& each : pools) {
      const forebay_stats stats = each->Stats();
      sum.requested_bytes += stats.requested_bytes;
      sum.live_bytes += stats.live_bytes;
      sum.absent_bytes += AbsentBytes(*each, stats);
      sum.host_waits += stats.host_waits;
    }
    if (!pools.empty()) {
      const DeviceBudget& budget = pools.front()->pool().budget().shared();
      const DeviceCounters& counters = budget.counters();
      sum.reserved_bytes = budget.held();
      sum.peak_reserved_bytes = std::max<uint64_t>(sum.reserved_bytes, budget.peak());
      sum.driver_allocations = counters.driver_allocations;
      sum.driver_frees = counters.driver_frees;
      sum.retries = counters.retries;
      sum.host_waits += served.registry().StatsOfDestroyed(kind).host_waits;
    }
    return CopyOut(sum, totals, totals_size);
  });
}

forebay_status forebay_get_layout(forebay_device* device, forebay_memory_kind kind,
                                  forebay_layout* layout, size_t layout_size) {
  return WithDevice(device, [&](ServedDevice& served) {
    forebay_layout sum{};
    for (const SharedPool& each : served.pools().Own(kind)) {
      if (each->held() == 0) continue;
      const Splits splits = each->pool().Inspect(&Inventory::CountSplits);
      sum.segments += each->pool().Inspect(&Inventory::Segments).size();
      sum.splits += splits.count;
      sum.split_bytes += splits.bytes;
    }
    return CopyOut(sum, layout, layout_size);
  });
}

forebay_status forebay_limit_memory_info(forebay_device* device, size_t* free_bytes,
                                         size_t* total_bytes) {
  return WithDevice(device, [&](ServedDevice& served) -> absl::Status {
    FOREBAY_REQUIRE(free_bytes);
    FOREBAY_REQUIRE(total_bytes);
    FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo memory,
                             served.limit().AsAFrameworkSeesIt({*total_bytes, *free_bytes}));
    *free_bytes = memory.free;
    *total_bytes = memory.total;
    return absl::OkStatus();
  });
}

forebay_status forebay_get_scoped_pool(forebay_pool* asked, forebay_pool** pool) {
  return WithPool(asked, [&](ServedPool& served) -> absl::Status {
    FOREBAY_REQUIRE(pool);
    *pool = ToC(ScopeStack::RouteOf(&served).pool);
    return absl::OkStatus();
  });
}

void forebay_without_interposer(void (*function)(void* context), void* context) {
  const Inside served_by_nobody;
  const bool outer = std::exchange(bypasses_interposer, true);
  function(context);
  bypasses_interposer = outer;
}
