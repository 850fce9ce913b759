// The faults that users have reported, by release of ROCm:
//
// - 6.4.0, and fixed in 6.4.2: hipMemRelease frees nothing. What the probe mapped, 90 MiB over its
//   three attempts, then stays taken until the process ends.
// - 7.2: memory is freed only with its reserved addresses.
// - 7.2: hipMemSetAccess fails for some sizes.
// - 7.14: each physical handle keeps a file descriptor open. Pages are accepted all the same if
//   `ulimit -n` allows one for each 2 MiB of the GPUs.
//
// The probe goes by what it sees, so a release with a fix passes. The stand-in models each fault
// from those reports (tests/stand_ins/hip/page_faults.h).
#include "device/hip/page_probe.h"

#include <sys/resource.h>

#include <array>
#include <filesystem>
#include <numeric>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace forebay::hip {
namespace {

// In pages. None is a sum of others, so a runtime that takes the wrong mappings' sizes for that of
// a range cannot be right by chance.
constexpr std::array<size_t, 4> kHandleSizes = {1, 2, 4, 8};

// Other threads and processes change what the probe counts, so a fault must show each time.
constexpr int kAttempts = 3;

// Handles side by side, which are unmapped and released when this ends.
class Mapped {
 public:
  explicit Mapped(VirtualMemory& pages) : pages_(pages) {}
  Mapped(const Mapped&) = delete;
  Mapped& operator=(const Mapped&) = delete;

  ~Mapped() {
    for (const Range range : ranges_) pages_.Unmap(range).IgnoreError();
    for (const VirtualMemory::Handle handle : handles_) pages_.Release(handle).IgnoreError();
  }

  absl::Status Fill(Address start, size_t page) {
    for (const size_t pages : kHandleSizes) {
      const Range range = At(ranges_.empty() ? start : ranges_.back().end, pages * page);
      FOREBAY_ASSIGN_OR_RETURN(const VirtualMemory::Handle handle, pages_.Create(range.size()));
      handles_.push_back(handle);
      FOREBAY_RETURN_IF_ERROR(pages_.Map(range, handle));
      ranges_.push_back(range);
    }
    for (const Range range : ranges_) FOREBAY_RETURN_IF_ERROR(pages_.SetAccess(range));
    return absl::OkStatus();
  }

 private:
  VirtualMemory& pages_;
  std::vector<VirtualMemory::Handle> handles_;
  std::vector<Range> ranges_;
};

size_t OpenDescriptors() {
  std::error_code error;
  size_t count = 0;
  for (std::filesystem::directory_iterator each("/proc/self/fd", error); each != end(each);
       each.increment(error)) {
    ++count;
  }
  return count;
}

size_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace

absl::Status PageProbe::Check() {
  const std::lock_guard lock(mutex_);
  if (verdict_) return *verdict_;
  absl::Status status = LookForFaults();
  for (int made = 1; made < kAttempts && CodeOf(status) == FOREBAY_UNIMPLEMENTED; ++made) {
    status = LookForFaults();
  }
  if (CodeOf(status) == FOREBAY_OUT_OF_MEMORY) return absl::OkStatus();
  if (CodeOf(status) == FOREBAY_DEVICE_ERROR) status = Fault(status.message());
  if (status.ok() || CodeOf(status) == FOREBAY_UNIMPLEMENTED) verdict_ = status;
  return status;
}

absl::Status PageProbe::LookForFaults() {
  const size_t bytes = std::reduce(kHandleSizes.begin(), kHandleSizes.end()) * page_;
  FOREBAY_ASSIGN_OR_RETURN(const Address start, pages_.Reserve(bytes));
  // A pool keeps its addresses, so these stay reserved until all has been measured.
  const absl::Cleanup unreserve = [&] { pages_.Unreserve(At(start, bytes)).IgnoreError(); };

  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo before, memory_.Memory());
  const size_t descriptors = OpenDescriptors();
  std::optional<Mapped> mapped(pages_);
  FOREBAY_RETURN_IF_ERROR(mapped->Fill(start, page_));
  const bool spends_descriptors = OpenDescriptors() > descriptors + (kHandleSizes.size() / 2);
  mapped.reset();
  FOREBAY_ASSIGN_OR_RETURN(const MemoryInfo after, memory_.Memory());

  if (SaturatingSub(before.free, after.free) > bytes / 2) {
    return Fault("memory that is unmapped and released does not become free");
  }
  // Enough for each GPU to be full of the smallest pages, and the usual number for the program.
  const size_t needed = (after.total / page_ * gpu_.runtime().device_count) + kKiB;
  if (spends_descriptors && DescriptorLimit() < needed) {
    return Fault(absl::StrFormat(
        "each page takes a file descriptor, and the limit is %d; `ulimit -n %d` would suffice",
        DescriptorLimit(), needed));
  }
  return absl::OkStatus();
}

absl::Status PageProbe::Fault(absl::string_view what) const {
  return Error(FOREBAY_UNIMPLEMENTED, "the virtual memory of HIP %s does not work on %s: %s",
               FormatVersion(gpu_.runtime().version), gpu_.name(), what);
}

}  // namespace forebay::hip
