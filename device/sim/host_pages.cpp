// The address space of a simulated device with real bytes.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "device/sim/address_space.h"
#include "device/sim/common.h"

namespace forebay::sim {
namespace {

constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

absl::Status HostRefused(const char* call) {
  return Error(FOREBAY_OUT_OF_MEMORY, "the host cannot supply real bytes (%s: %s)", call,
               std::generic_category().message(errno));
}

class HostAddressSpace final : public AddressSpace {
 public:
  explicit HostAddressSpace(int file) : file_(file) {}
  HostAddressSpace(const HostAddressSpace&) = delete;
  HostAddressSpace& operator=(const HostAddressSpace&) = delete;
  ~HostAddressSpace() override { close(file_); }

  bool real_bytes() const override { return true; }

  absl::StatusOr<Range> Reserve(size_t bytes) override {
    void* const padded = mmap(nullptr, bytes + kGranularity, PROT_NONE, kAnonymous, -1, 0);
    if (padded == MAP_FAILED) return HostRefused("mmap");
    const Address low = ToAddress(padded);
    const Address begin = RoundDown(low + kGranularity, kGranularity);
    Unreserve({low, begin});
    Unreserve({begin + bytes, low + bytes + kGranularity});
    return Range{begin, begin + bytes};
  }

  void Unreserve(Range range) override {
    if (range.size() > 0) munmap(ToPointer(range.begin), range.size());
  }

  absl::Status Map(Range range, size_t offset) override {
    if (const size_t end = offset + range.size(); end > file_bytes_) {
      if (ftruncate(file_, static_cast<off_t>(end)) != 0) return HostRefused("ftruncate");
      file_bytes_ = end;
    }
    return Replace(range, MAP_SHARED, file_, offset);
  }

  absl::Status Unmap(Range range) override { return Replace(range, kAnonymous, -1, 0); }

  absl::Status AllowAccess(Range range) override {
    const int result = mprotect(ToPointer(range.begin), range.size(), PROT_READ | PROT_WRITE);
    return result == 0 ? absl::OkStatus() : HostRefused("mprotect");
  }

  // If this fails, the pages just stay until the file closes.
  void Discard(size_t offset, size_t bytes) override {
    fallocate(file_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(bytes));
  }

 private:
  static absl::Status Replace(Range range, int flags, int file, size_t offset) {
    const void* const result = mmap(ToPointer(range.begin), range.size(), PROT_NONE,
                                    flags | MAP_FIXED, file, static_cast<off_t>(offset));
    return result == MAP_FAILED ? HostRefused("mmap") : absl::OkStatus();
  }

  int file_;  // sparse
  size_t file_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<AddressSpace>> MakeHostAddressSpace() {
  const int file = memfd_create("forebay-sim", MFD_CLOEXEC);
  if (file < 0) return HostRefused("memfd_create");
  return std::make_unique<HostAddressSpace>(file);
}

}  // namespace forebay::sim
