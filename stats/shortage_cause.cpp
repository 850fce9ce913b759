#include "stats/shortage_cause.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "policies/sizing.h"
#include "policies/units.h"

namespace forebay {
namespace {

using OtherJob = JobsOnGpu::Other;

// Some devices map 4 KiB at a time, which no pool of gigabytes should. A small pool has the finest
// pages already.
std::string SuggestPageSize(const Shortage& s) {
  const Settings& settings = s.settings;
  const size_t finest = RoundUp(2 * kMiB, settings.granularity);
  const bool has_larger =
      settings.coarse_pages ? s.Held() >= kFewestPages * finest : settings.page_size > finest;
  if (!has_larger || s.largest_hole < finest) return "";
  return absl::StrCat("page_size=", finest / kMiB, "MiB would strand fewer. ");
}

std::string CureForFragmentation(const Shortage& s) {
  const Settings& settings = s.settings;
  if (settings.fit == FitKind::kBuddy) {
    return "A buddy block is a power of two, at a multiple of its size; fit=best_fit would waste "
           "less";
  }
  if (settings.growth == Growth::kPreallocate) {
    return "growth=on_demand would waste less, with no fraction_of_gpu_memory_to_use set";
  }
  if (settings.backing == BackingKind::kChunks) {
    if (!settings.has_virtual_memory) {
      return "Holes in one chunk can join, so a large initial_gpu_memory_in_mb may help";
    }
    if (settings.debug.annotate) return "Without annotate, pages would join the holes";
    if (settings.min_chunk > settings.granularity) {
      return "With a min_chunk_size of at most a page, pages would join the holes";
    }
    return absl::StrCat("backing=pages would join the holes; chunks serves because ",
                        settings.backing_reason);
  }
  if (!settings.views) return "views=on would join the holes";
  return absl::StrCat(
      "The free bytes are in pages or slabs that are partly live, so no view can join them. ",
      SuggestPageSize(s),
      "A max_chunk_size would keep larger blocks out of the pool, at a driver call each; or "
      "allocate long-lived blocks together");
}

size_t SumOverJobs(const Shortage& s, size_t OtherJob::* bytes) {
  size_t sum = 0;
  for (const OtherJob& job : s.jobs.others) sum += job.*bytes;
  return sum;
}

// Empty, unless the other jobs hold what is missing.
std::string CureAmongJobs(const Shortage& s, size_t missing) {
  const auto withheld = [](const OtherJob& job) {
    return SaturatingSub(job.trimmable, job.offered);
  };
  if (SumOverJobs(s, &OtherJob::offered) >= missing) {
    return "Other jobs offer that much, but their work still uses it, or it lies between their "
           "live blocks; wait_for_memory_ms would wait longer";
  }
  if (SumOverJobs(s, &OtherJob::trimmable) >= missing) {
    const OtherJob largest = std::ranges::max(s.jobs.others, {}, withheld);
    if (withheld(largest) + SumOverJobs(s, &OtherJob::offered) < missing) {
      return "Other jobs hold that much idle: run `forebay trim`, or start them with "
             "yield_cache=on";
    }
    return absl::StrFormat(
        "Other jobs hold that much idle: run `forebay trim %d`, or start that job with "
        "yield_cache=on",
        largest.pid);
  }
  const size_t idle = SumOverJobs(s, &OtherJob::idle);
  if (idle >= missing) {
    return "Other jobs hold that much idle, but keep it: for `keep`, for graphs, or because it is "
           "preallocated";
  }
  if (idle + SumOverJobs(s, &OtherJob::live) >= missing) {
    const bool all_yield = std::ranges::all_of(s.jobs.others, &OtherJob::yields);
    return absl::StrCat("Other jobs are using that much; ",
                        s.settings.wait_for_memory_ms > 0 ? "a longer " : "",
                        "wait_for_memory_ms would wait for them to free it",
                        all_yield ? "" : ", if they had yield_cache=on");
  }
  const auto is_unknown = [](const OtherJob& job) { return job.state != FOREBAY_JOB_ANSWERED; };
  if (std::ranges::none_of(s.jobs.others, is_unknown)) return "";
  return "A job that could not be asked may hold that much; resume it or end it";
}

const char* CureForSize(const Shortage& s, size_t reachable) {
  if (s.live_requested + s.requested <= reachable) {
    if (s.settings.fit == FitKind::kBuddy)
      return "fit=best_fit would not round up to powers of two";
    if (s.settings.padding > 0) return "Less extra_padding would help";
    if (s.settings.min_chunk > 256) return "A smaller min_chunk_size would help";
  }
  if (!s.could_overflow) return "No option helps: free memory, or ask for less";
  return s.settings.overflow > 0 ? "Free memory, or ask for less"
                                 : "Free memory, ask for less, or use overflow";
}

// Empty, unless free memory that is not to be had now would have made up for what is lacking.
std::string DescribeWithheld(const Shortage& s) {
  const size_t room = std::min(s.memory.free, SaturatingSub(s.LeftOfDeviceLimit(), s.Held()));
  const size_t lacking = SaturatingSub(s.needed, room);
  const size_t own_lacking =
      SaturatingSub(s.needed, std::min(room, SaturatingSub(s.settings.limit, s.Held())));
  if (own_lacking == 0 || s.live + s.needed > s.settings.limit) return "";
  if (s.imported >= own_lacking) {
    return absl::StrFormat(
        "other processes have not closed their imports of %s that was freed here",
        FormatSize(s.imported));
  }
  // Less than this is what any pool strands.
  const bool in_other_pools =
      lacking > 0 && s.free_in_other_pools >= std::max(lacking, 4 * s.settings.granularity);
  if (s.capturing && (in_other_pools || s.pending >= own_lacking)) {
    return "a graph capture is going on, in which Forebay can wait for no work and give nothing "
           "back. Announce the capture, or trim the pools before it";
  }
  if (s.has_graphs && s.pending >= own_lacking) {
    return "graphs keep the blocks that were freed during their capture, until they are destroyed";
  }
  if (!in_other_pools) return "";
  return absl::StrFormat(
      "other pools keep %s of free memory: for graphs, checkpoints or communication, or between "
      "their live blocks",
      FormatSize(s.free_in_other_pools));
}

// Several bounds may be in the way at once: the pool's own limit, the device's, the headroom and
// the reserve. This gives each of those a value with which the pool could have grown.
std::vector<std::string> LiftBounds(const Shortage& s) {
  const size_t for_pool = s.Held() + s.growth;
  const size_t for_device = for_pool + s.other_pools + s.charged;
  const auto spell = [](size_t bytes) { return absl::StrCat(RoundUp(bytes, kMiB) / kMiB, "MiB"); };
  std::vector<std::string> values;
  if (for_pool > s.settings.limit) {
    values.push_back(absl::StrCat("limit=", spell(for_pool), " for this pool"));
  }
  if (for_device > s.device_limit) {
    values.push_back(absl::StrCat(s.is_frameworks_limit ? "" : "limit=", spell(for_device),
                                  values.empty() ? "" : " for the device"));
  }
  const size_t spare = SaturatingSub(s.memory.free, s.growth);
  if (s.settings.headroom > spare) values.push_back(absl::StrCat("headroom=", spare / kMiB, "MiB"));
  Settings reserve_alone = s.settings;
  reserve_alone.headroom = 0;
  if (UsableBytes(reserve_alone, s.memory.free, s.Held() + s.other_pools) < s.memory.free - spare) {
    values.emplace_back("reserve_fraction=0");
  }
  return values;
}

// It follows "Raise `limit`" and the like.
std::string CureForBounds(const Shortage& s) {
  const std::vector<std::string> values = LiftBounds(s);
  if (s.growth > s.memory.free + SumOverJobs(s, &OtherJob::offered)) {
    return absl::StrCat(". That is not enough, because the pool's holes cannot serve either. ",
                        CureForFragmentation(s));
  }
  if (values.empty()) return "";
  return absl::StrCat(": ", absl::StrJoin(values, " and "), " would have served this request");
}

std::string DescribeLimit(const Shortage& s) {
  const bool device_binds = s.Held() + s.growth > s.LeftOfDeviceLimit();
  return absl::StrFormat(
      "the limit of %s, though the device has %s free. Raise %s%s",
      FormatSize(s.settings.limit <= s.LeftOfDeviceLimit() ? s.settings.limit : s.device_limit),
      FormatSize(s.memory.free),
      device_binds && s.is_frameworks_limit ? "the framework's limit" : "`limit`",
      CureForBounds(s));
}

std::string CureForReserve(const Shortage& s, size_t need) {
  const bool headroom_binds = need > s.Held() + SaturatingSub(s.memory.free, s.settings.headroom);
  return absl::StrCat("Lower ", headroom_binds ? "`headroom`" : "`reserve_fraction`",
                      CureForBounds(s));
}

}  // namespace

// The first reason that holds, from the least curable to the most.
std::string DescribeCause(const Shortage& s) {
  const size_t unit = s.settings.granularity;
  const size_t need = RoundUp(SaturatingSub(s.live, s.overflow) + s.needed, unit);
  const size_t reachable = s.Held() + s.memory.free;
  if (s.from_users_functions && !s.refusal.empty()) return s.refusal;
  if (s.on_host) {
    if (s.settings.limit == kNoLimit) return "the pool is on the host, which can spare no more";
    return absl::StrFormat(
        "the pool is on the host, and has reached its limit of %s or what the host can spare",
        FormatSize(s.settings.limit));
  }
  if (std::string cause = DescribeWithheld(s); !cause.empty()) return cause;
  const size_t limit = std::min(s.settings.limit, s.LeftOfDeviceLimit());
  // What other jobs offer is not asked for while the limit is in the way.
  if (need > reachable + (need > limit ? SumOverJobs(s, &OtherJob::offered) : 0)) {
    const std::string cure =
        need <= limit && need <= s.memory.total ? CureAmongJobs(s, need - reachable) : "";
    return absl::StrCat("size. Live blocks and this request need more than the device can give. ",
                        cure.empty() ? CureForSize(s, reachable) : cure);
  }
  if (need > limit) return DescribeLimit(s);
  const size_t allowed = s.Held() + s.Usable();
  if (need > allowed) {
    const std::string cure = CureAmongJobs(s, need - allowed);
    return absl::StrCat(FormatSize(reachable - allowed), " of the device is kept free for others. ",
                        CureForReserve(s, need), cure.empty() ? "" : ". ", cure);
  }
  if (!s.refusal.empty()) return s.refusal;
  // Even with views a little is stranded, so a job that needs all but a hundredth is too large.
  if (s.settings.views && need + (need / 100) > std::min(limit, allowed)) {
    if (limit < allowed) return DescribeLimit(s);
    return absl::StrCat(
        "size. Live blocks and this request need over 99% of the room, and the rest is in pages "
        "that are partly live. ",
        CureForSize(s, allowed));
  }
  return absl::StrFormat("fragmentation. The bytes are there, but the largest hole has %s. %s",
                         FormatSize(s.largest_hole), CureForFragmentation(s));
}

}  // namespace forebay
