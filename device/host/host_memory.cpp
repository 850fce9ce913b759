#include "device/host/host_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <string>
#include <system_error>

namespace forebay::host {
namespace {

std::string LastError() { return std::generic_category().message(errno); }

// Linux does not align large mappings, so this maps more and cuts off both ends.
absl::StatusOr<Address> MapAligned(size_t bytes, size_t alignment, size_t page) {
  const size_t padded = bytes + alignment - page;
  void* const mapped =
      mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) {
    return Error(FOREBAY_OUT_OF_MEMORY, "mmap of %d bytes failed on host:0: %s", bytes,
                 LastError());
  }
  const Address begin = RoundUp(ToAddress(mapped), alignment);
  const size_t below = begin - ToAddress(mapped);
  const size_t above = padded - below - bytes;
  if (below > 0) munmap(mapped, below);
  if (above > 0) munmap(ToPointer(begin + bytes), above);
  return begin;
}

// Unlike sysinfo's figure, this counts the page cache that the kernel would give up.
absl::StatusOr<size_t> AvailableBytes() {
  constexpr const char* kField = "MemAvailable:";
  const int file = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
  if (file < 0) return Error(FOREBAY_DEVICE_ERROR, "cannot open /proc/meminfo: %s", LastError());
  std::array<char, 512> text{};  // the field is on the third line
  const bool was_read = read(file, text.data(), text.size() - 1) > 0;
  close(file);
  const char* const field = was_read ? std::strstr(text.data(), kField) : nullptr;
  if (!field) return Error(FOREBAY_DEVICE_ERROR, "cannot read MemAvailable from /proc/meminfo");
  return std::strtoull(field + std::strlen(kField), nullptr, 10) * kKiB;
}

}  // namespace

HostMemory::HostMemory()
    : page_(static_cast<size_t>(sysconf(_SC_PAGESIZE))),
      total_(static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * page_) {}

HostMemory::~HostMemory() {
  for (const auto& [begin, end] : allocations_) munmap(ToPointer(begin), end - begin);
}

absl::StatusOr<Address> HostMemory::Allocate(size_t bytes) {
  if (bytes == 0) return Error(FOREBAY_DEVICE_ERROR, "Allocate failed on host:0: the size is 0");
  const std::lock_guard lock(mutex_);
  // The kernel might promise it all the same, and kill the process when the pages are touched.
  if (bytes > total_ - held_) {
    return Error(FOREBAY_OUT_OF_MEMORY,
                 "Allocate failed on host:0: out of memory: %d bytes needed, %d of %d already held",
                 bytes, held_, total_);
  }
  const size_t mapped = RoundUp(bytes, page_);
  const bool huge = bytes >= kHugePage;
  FOREBAY_ASSIGN_OR_RETURN(const Address begin,
                           MapAligned(mapped, huge ? kHugePage : page_, page_));
  // Only advice: a kernel without huge pages refuses it, and the memory works all the same.
  if (huge) madvise(ToPointer(begin), mapped, MADV_HUGEPAGE);
  allocations_[begin] = begin + bytes;
  held_ += mapped;
  return begin;
}

absl::Status HostMemory::Free(Range allocation) {
  const std::lock_guard lock(mutex_);
  const auto found = allocations_.find(allocation.begin);
  if (found == allocations_.end() || found->second != allocation.end) {
    return Error(FOREBAY_DEVICE_ERROR,
                 "Free failed on host:0: [%#x, %#x) is not a whole allocation", allocation.begin,
                 allocation.end);
  }
  if (munmap(ToPointer(allocation.begin), allocation.size()) != 0) {
    return Error(FOREBAY_DEVICE_ERROR, "munmap failed on host:0: %s", LastError());
  }
  allocations_.erase(found);
  held_ -= RoundUp(allocation.size(), page_);
  return absl::OkStatus();
}

absl::StatusOr<MemoryInfo> HostMemory::Memory() const {
  FOREBAY_ASSIGN_OR_RETURN(const size_t available, AvailableBytes());
  return MemoryInfo{.total = total_, .free = std::min(available, total_)};
}

absl::Status HostMemory::CheckInsideAllocation(Range range) {
  const std::lock_guard lock(mutex_);
  const auto above = allocations_.upper_bound(range.begin);
  if (above != allocations_.begin() && range.begin <= range.end &&
      range.end <= std::prev(above)->second) {
    return absl::OkStatus();
  }
  return Error(FOREBAY_DEVICE_ERROR, "[%#x, %#x) is not inside one allocation of host:0",
               range.begin, range.end);
}

}  // namespace forebay::host
