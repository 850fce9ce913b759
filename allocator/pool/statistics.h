// Gathers what a pool's parts have counted: for forebay_get_stats, and to explain a failure.
#pragma once

#include "allocator/cache/accounts.h"
#include "allocator/cache/free_space.h"
#include "allocator/pool/inventory.h"
#include "allocator/reuse/deferred_frees.h"
#include "stats/shortage.h"

namespace forebay {

// Under the pool's lock.
class Statistics {
 public:
  Statistics(const Settings& settings, const DriverCounters& counters, const Lanes& lanes,
             const Budget& budget, const MemoryDriver& driver, Backing& backing,
             const Accounts& accounts, FreeSpace& free_space, const DeferredFrees& deferred,
             const Inventory& inventory);

  forebay_stats Stats() const;
  // What the slow path has cost, in a measure that is the same on every machine.
  struct Effort {
    uint64_t steps;  // lanes and holes looked at
    size_t lanes;
  };
  Effort CountEffort() const { return {free_space_.steps(), lanes_.all().size()}; }
  // Where the pool's memory is, as a stream sees it; or the host, if `lane` is null. It leaves out
  // the names and the request.
  Shortage DescribeShortage(const Lane* lane) const;

 private:
  const Settings& settings_;
  const DriverCounters& counters_;
  const Lanes& lanes_;
  const Budget& budget_;
  const MemoryDriver& driver_;
  const Backing& backing_;
  const Views* const views_;  // null if the backing makes none
  const Accounts& accounts_;
  FreeSpace& free_space_;
  const DeferredFrees& deferred_;
  const Inventory& inventory_;
};

}  // namespace forebay
