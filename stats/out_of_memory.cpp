#include "stats/out_of_memory.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "policies/sizing.h"
#include "policies/units.h"
#include "stats/shortage_cause.h"

namespace forebay {
namespace {

using OtherJob = JobsOnGpu::Other;

constexpr size_t kLargestShown = 5;
constexpr size_t kJobsShown = 8;

template <class Item, class Describe>
std::string ListLargest(const std::vector<Item>& items, Describe describe) {
  return absl::StrJoin(std::span(items).first(std::min(items.size(), kLargestShown)), ", ",
                       [&](std::string* text, const Item& item) { *text += describe(item); });
}

std::string DescribeHolders(const std::vector<PoolHolder>& holders) {
  if (holders.empty()) return "none";
  return ListLargest(holders, [](const PoolHolder& each) {
    const auto& [name, holding] = each.holder;
    return absl::StrFormat("\"%s\" %s in %d block%s%s", name, FormatSize(holding.live_bytes),
                           holding.blocks, holding.blocks == 1 ? "" : "s",
                           each.pool.empty() ? "" : absl::StrCat(" of pool \"", each.pool, "\""));
  });
}

// A line of its own, or nothing.
std::string DescribeBlocks(const std::vector<EqualBlocks>& blocks) {
  if (blocks.empty()) return "";
  const auto describe = [](const EqualBlocks& each) {
    return absl::StrCat(each.count, " of ", FormatSize(each.bytes));
  };
  return absl::StrCat("\n  Largest blocks: ", ListLargest(blocks, describe), ".");
}

// A line of its own, or nothing.
std::string DescribeElsewhere(const Shortage& s) {
  if (s.elsewhere == 0) return "";
  return absl::StrCat("\n  Not on the device: ", FormatSize(s.elsewhere),
                      ", in pools that are asleep or on the host.");
}

// A line of its own, or nothing.
std::string DescribeShortfall(const Shortage& s) {
  if (s.Shortfall() == 0) return "";
  return absl::StrCat("\n  Shortfall: at least ", FormatSize(s.Shortfall()),
                      ". Later requests may need more.");
}

std::string DescribeJob(const OtherJob& job) {
  switch (job.state) {
    case FOREBAY_JOB_ANSWERED:
      return absl::StrFormat("pid %d (%s) %s live, %s idle", job.pid, job.program,
                             FormatSize(job.live), FormatSize(job.idle));
    case FOREBAY_JOB_OTHER_VERSION:
      return absl::StrFormat("pid %d has another version of Forebay", job.pid);
    default:
      return absl::StrFormat("pid %d did not answer", job.pid);
  }
}

// A line of its own, or nothing. Those that did not answer come first, and then the largest.
std::string DescribeJobs(JobsOnGpu jobs) {
  std::ranges::sort(jobs.others, std::greater(), [](const OtherJob& job) {
    return std::pair(job.state != FOREBAY_JOB_ANSWERED, job.live + job.idle);
  });
  std::vector<std::string> parts(jobs.others.size());
  std::ranges::transform(jobs.others, parts.begin(), DescribeJob);
  if (parts.size() > kJobsShown) {
    parts.resize(kJobsShown);
    parts.push_back(
        absl::StrCat("and ", jobs.others.size() - kJobsShown, " more in `forebay top`"));
  }
  if (!jobs.why_unreachable.empty()) {
    parts.push_back(absl::StrCat("none can reach this one, since ", jobs.why_unreachable));
  }
  return parts.empty() ? "" : absl::StrCat("\n  Other jobs: ", absl::StrJoin(parts, "; "), ".");
}

// A line of its own, or nothing.
std::string DescribeOverflow(const Shortage& s) {
  if (!s.overflow_refusal.empty()) {
    return absl::StrFormat("\n  Overflow: %s in host memory. %s.", FormatSize(s.overflow),
                           s.overflow_refusal);
  }
  if (!s.could_overflow || s.on_host || s.settings.overflow > 0) return "";
  const size_t unit = s.settings.granularity;
  const size_t from_device = s.settings.views ? RoundDown(s.Room(), unit) + s.in_whole_pages : 0;
  const size_t missing = std::max(RoundUp(SaturatingSub(s.needed, from_device), unit), unit);
  return absl::StrFormat(
      "\n  Overflow: off. With overflow=%dMiB or more, a host that can spare it would have "
      "served this request.",
      RoundUp(missing, kMiB) / kMiB);
}

}  // namespace

std::string WithOtherJobs(const std::string& message, const JobsOnGpu& jobs) {
  return message + DescribeJobs(jobs);
}

std::string Explain(const Shortage& s) {
  const size_t others = SaturatingSub(s.memory.total, s.memory.free + s.Held() + s.other_pools);
  return absl::StrFormat(
      "out of memory on %s: cannot allocate %s (%d bytes) in pool \"%s\"\n"
      "  Pool: %s live, %s cached, %s pending on streams.\n"
      "  %s: %s in all, %s free, %s in other pools, %s with other processes and libraries.%s%s\n"
      "  Largest holders: %s.%s%s\n"
      "  Cause: %s.%s",
      s.device, FormatSize(s.requested), s.requested, s.pool, FormatSize(s.live),
      FormatSize(s.cached), FormatSize(s.pending),
      s.settings.kind == FOREBAY_PINNED_MEMORY ? "Host" : "Device", FormatSize(s.memory.total),
      FormatSize(s.memory.free), FormatSize(s.other_pools), FormatSize(others),
      DescribeElsewhere(s), DescribeJobs(s.jobs), DescribeHolders(s.holders),
      DescribeBlocks(s.blocks), DescribeShortfall(s), DescribeCause(s), DescribeOverflow(s));
}

}  // namespace forebay
