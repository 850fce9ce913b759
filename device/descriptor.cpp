#include "device/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstddef>
#include <string>
#include <system_error>

namespace forebay::emulation {
namespace {

struct TokenFields {
  uint64_t kind;
  uint64_t process;
  uint64_t descriptor;
  uint64_t file_system;  // with the inode, it tells when either number has passed to another
  uint64_t inode;
  uint64_t begin;
  uint64_t end;
  uint64_t checksum;
};

// FNV-1a, which notices any one changed byte.
uint64_t ChecksumOf(const TokenFields& fields) {
  const auto bytes = std::bit_cast<std::array<uint8_t, sizeof fields>>(fields);
  uint64_t sum = 0xcbf29ce484222325;
  for (size_t i = 0; i < offsetof(TokenFields, checksum); ++i)
    sum = (sum ^ bytes[i]) * 0x100000001b3;
  return sum;
}

}  // namespace

absl::Status SystemError(forebay_status code, const char* call) {
  return Error(code, "%s: %s", call, std::generic_category().message(errno));
}

absl::StatusOr<Descriptor> Descriptor::Adopt(int number, const char* call) {
  if (number < 0) return SystemError(FOREBAY_OUT_OF_MEMORY, call);
  return Descriptor(number);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

absl::StatusOr<Descriptor> Descriptor::Reopen(int flags) const {
  const std::string path = absl::StrFormat("/proc/self/fd/%d", number_);
  return Adopt(open(path.c_str(), flags | O_CLOEXEC), path.c_str());
}

absl::StatusOr<Sharing::Token> IssueToken(TokenKind kind, const Descriptor& file, Range part) {
  struct stat status{};
  if (fstat(file.get(), &status) != 0) return SystemError(FOREBAY_DEVICE_ERROR, "fstat");
  TokenFields fields = {.kind = static_cast<uint64_t>(kind),
                        .process = static_cast<uint64_t>(getpid()),
                        .descriptor = static_cast<uint64_t>(file.get()),
                        .file_system = status.st_dev,
                        .inode = status.st_ino,
                        .begin = part.begin,
                        .end = part.end,
                        .checksum = 0};
  fields.checksum = ChecksumOf(fields);
  return std::bit_cast<Sharing::Token>(fields);
}

absl::StatusOr<Redeemed> RedeemToken(TokenKind kind, const Sharing::Token& token, int flags) {
  const auto fields = std::bit_cast<TokenFields>(token);
  if (fields.checksum != ChecksumOf(fields) || fields.kind != static_cast<uint64_t>(kind)) {
    return Error(FOREBAY_BAD_HANDLE, "the token is damaged, or stands for something else");
  }
  const auto stale = [&] {
    return Error(FOREBAY_STALE_HANDLE, "process %d is gone, or no longer offers what it exported",
                 fields.process);
  };
  // O_PATH opens nothing yet: by now the path may lead to any file.
  const std::string path = absl::StrFormat("/proc/%d/fd/%d", fields.process, fields.descriptor);
  const int number = open(path.c_str(), O_PATH | O_CLOEXEC);
  if (number < 0 && (errno == ENOENT || errno == ESRCH)) return stale();
  if (number < 0 && errno == EACCES) return SystemError(FOREBAY_STALE_HANDLE, path.c_str());
  FOREBAY_ASSIGN_OR_RETURN(const Descriptor found, Descriptor::Adopt(number, path.c_str()));
  struct stat status{};
  if (fstat(found.get(), &status) != 0 || status.st_dev != fields.file_system ||
      status.st_ino != fields.inode) {
    return stale();
  }
  FOREBAY_ASSIGN_OR_RETURN(Descriptor file, found.Reopen(flags));
  return Redeemed{std::move(file), {fields.begin, fields.end}};
}

}  // namespace forebay::emulation
