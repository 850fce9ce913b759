// How sim and host share between processes. A handle travels as a file descriptor, which is passed
// over a Unix socket or inherited; opening it again by name does not work. A plain allocation (on
// sim only) or an event travels as a token of 64 bytes. A damaged token or a strange descriptor is
// FOREBAY_BAD_HANDLE.
//
// If the exporter frees the thing or dies, descriptors and imports stay valid, and tokens become
// FOREBAY_STALE_HANDLE. An opened event completes at its death, once any child that it forked
// without exec has gone too. Pages that were released while imported go back to the system when,
// after the last import has closed, the exporter next creates or releases some.
#include "device/shared_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <utility>
#include <vector>

namespace forebay::emulation {

struct MemoryFile {
  explicit MemoryFile(Descriptor opened, pid_t maker = 0) : file(std::move(opened)), owner(maker) {}

  // False in an importer, and in a forked child, which shares the file with its parent.
  bool ours() const { return owner == getpid(); }

  // Locks belong to the open file, not to the process.
  absl::Status Lock(Range part, int16_t type) const {
    flock request = Request(part, type);
    if (fcntl(file.get(), F_OFD_SETLK, &request) == 0) return absl::OkStatus();
    return SystemError(FOREBAY_OUT_OF_MEMORY, "fcntl");
  }
  bool LockedByAnother(Range part) const {
    flock request = Request(part, F_WRLCK);
    return fcntl(file.get(), F_OFD_GETLK, &request) != 0 || request.l_type != F_UNLCK;
  }

  // If this fails, the pages just stay until the file closes.
  void Discard(Range part) const {
    fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              static_cast<off_t>(part.begin),
              static_cast<off_t>(RoundUp(part.size(), kGranularity)));
  }
  void DiscardReturned() {
    std::erase_if(lent, [&](Range part) {
      if (LockedByAnother(part)) return false;
      Discard(part);
      return true;
    });
  }

  static flock Request(Range part, int16_t type) {
    flock request{};
    request.l_type = type;
    request.l_start = static_cast<off_t>(part.begin);
    request.l_len = static_cast<off_t>(part.size());
    return request;
  }

  Descriptor file;
  pid_t owner;
  size_t size = 0;          // offsets are never reused
  std::vector<Range> lent;  // parts that the owner has finished with, and importers may not have
};

namespace {

// While its token is good, the owner locks one byte for the part, far beyond the file's end.
Range OfferOf(Range part) {
  const Address byte = (Address{1} << 62) + part.begin;
  return {byte, byte + 1};
}

// The seal shows that it is a memory file, and that no mapping can come to lie past its end.
absl::Status CheckImport(int descriptor, Range part, size_t bytes) {
  const int seals = fcntl(descriptor, F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(descriptor, &status) != 0 ||
      part.end <= part.begin || std::cmp_greater(part.end, status.st_size)) {
    return Error(FOREBAY_BAD_HANDLE, "descriptor %d does not stand for exported memory",
                 descriptor);
  }
  if (bytes == 0 || bytes == part.size()) return absl::OkStatus();
  return Error(FOREBAY_BAD_HANDLE, "%d bytes were exported, not %d", part.size(), bytes);
}

}  // namespace

absl::StatusOr<std::unique_ptr<SharedPages>> SharedPages::Import(int descriptor, size_t bytes) {
  const auto position = static_cast<Address>(lseek(descriptor, 0, SEEK_CUR));
  const Address begin = RoundDown(position, kGranularity);
  const Range part = {begin, begin + (position - begin) * kGranularity};
  FOREBAY_RETURN_IF_ERROR(CheckImport(descriptor, part, bytes));
  FOREBAY_ASSIGN_OR_RETURN(Descriptor own,
                           Descriptor::Adopt(fcntl(descriptor, F_DUPFD_CLOEXEC, 0), "fcntl"));
  return std::make_unique<SharedPages>(std::make_shared<MemoryFile>(std::move(own)), part);
}

absl::StatusOr<std::unique_ptr<SharedPages>> SharedPages::Import(const Sharing::Token& token,
                                                                 size_t bytes) {
  FOREBAY_ASSIGN_OR_RETURN(Redeemed opened, RedeemToken(TokenKind::kAllocation, token, O_RDWR));
  FOREBAY_RETURN_IF_ERROR(CheckImport(opened.file.get(), opened.part, bytes));
  auto file = std::make_shared<MemoryFile>(std::move(opened.file));
  // The owner does these two in the other order, so one side always sees the other.
  FOREBAY_RETURN_IF_ERROR(file->Lock(opened.part, F_RDLCK));
  if (!file->LockedByAnother(OfferOf(opened.part))) {
    return Error(FOREBAY_STALE_HANDLE, "the exporter has freed the allocation");
  }
  return std::make_unique<SharedPages>(std::move(file), opened.part);
}

SharedPages::~SharedPages() {
  if (!file_->ours()) return;
  if (shared_) {
    file_->Lock(OfferOf(part_), F_UNLCK).IgnoreError();
    file_->lent.push_back(part_);
  } else {
    file_->Discard(part_);
  }
  file_->DiscardReturned();
}

absl::Status SharedPages::MapAt(Range range) const {
  const void* const result =
      mmap(ToPointer(range.begin), range.size(), PROT_NONE, MAP_SHARED | MAP_FIXED,
           file_->file.get(), static_cast<off_t>(part_.begin));
  return result == MAP_FAILED ? SystemError(FOREBAY_OUT_OF_MEMORY, "mmap") : absl::OkStatus();
}

absl::StatusOr<int> SharedPages::Export() {
  // The offset is a multiple of the granularity, which leaves the low bits for the size.
  const size_t granules = size() / kGranularity;
  if (granules >= kGranularity) {
    return Error(FOREBAY_INVALID_ARGUMENT, "a handle of 4 TiB or more cannot be exported");
  }
  FOREBAY_ASSIGN_OR_RETURN(Descriptor reopened, file_->file.Reopen(O_RDWR));
  MemoryFile exported(std::move(reopened));
  FOREBAY_RETURN_IF_ERROR(exported.Lock(part_, F_RDLCK));
  if (lseek(exported.file.get(), static_cast<off_t>(part_.begin + granules), SEEK_SET) < 0) {
    return SystemError(FOREBAY_DEVICE_ERROR, "lseek");
  }
  shared_ = true;
  return exported.file.Release();
}

absl::StatusOr<Sharing::Token> SharedPages::Offer() {
  FOREBAY_RETURN_IF_ERROR(file_->Lock(OfferOf(part_), F_RDLCK));
  shared_ = true;
  return IssueToken(TokenKind::kAllocation, file_->file, part_);
}

size_t PageSupply::CountLent() {
  if (!file_ || !file_->ours()) return 0;
  file_->DiscardReturned();
  size_t bytes = 0;
  for (const Range part : file_->lent) bytes += part.size();
  return bytes;
}

absl::StatusOr<std::unique_ptr<SharedPages>> PageSupply::Take(size_t bytes) {
  if (!file_ || !file_->ours()) {
    FOREBAY_ASSIGN_OR_RETURN(
        Descriptor made, Descriptor::Adopt(memfd_create("forebay", MFD_CLOEXEC | MFD_ALLOW_SEALING),
                                           "memfd_create"));
    if (fcntl(made.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
      return SystemError(FOREBAY_DEVICE_ERROR, "fcntl");
    }
    file_ = std::make_shared<MemoryFile>(std::move(made), getpid());
  }
  file_->DiscardReturned();
  const size_t grown = file_->size + RoundUp(bytes, kGranularity);
  // Past that limit the kernel would not just refuse, but end the process.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && grown > limit.rlim_cur) {
    return Error(FOREBAY_OUT_OF_MEMORY, "shared memory would outgrow RLIMIT_FSIZE, %d bytes",
                 limit.rlim_cur);
  }
  if (ftruncate(file_->file.get(), static_cast<off_t>(grown)) != 0) {
    return SystemError(FOREBAY_OUT_OF_MEMORY, "ftruncate");
  }
  const Address begin = std::exchange(file_->size, grown);
  return std::make_unique<SharedPages>(file_, Range{begin, begin + bytes});
}

}  // namespace forebay::emulation
