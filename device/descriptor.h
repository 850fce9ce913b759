// File descriptors, and tokens by which another process of the same user opens what they stand for.
#pragma once

#include <cstdint>
#include <utility>

#include "device/device.h"

namespace forebay::emulation {

// The failure of a system call, with errno's text.
absl::Status SystemError(forebay_status code, const char* call);

class Descriptor {
 public:
  // Takes the result of a system call that opens one.
  static absl::StatusOr<Descriptor> Adopt(int number, const char* call);

  Descriptor(Descriptor&& other) noexcept : number_(other.Release()) {}
  Descriptor& operator=(Descriptor&&) = delete;
  ~Descriptor();

  int get() const { return number_; }
  int Release() { return std::exchange(number_, -1); }
  // Unlike a duplicate, the result has its own mode, position and locks.
  absl::StatusOr<Descriptor> Reopen(int flags) const;

 private:
  explicit Descriptor(int number) : number_(number) {}

  int number_;
};

enum class TokenKind : uint8_t { kAllocation = 1, kEvent };

// Good for as long as this process keeps `file` open. `part` is passed along.
absl::StatusOr<Sharing::Token> IssueToken(TokenKind kind, const Descriptor& file, Range part = {});

struct Redeemed {
  Descriptor file;
  Range part;
};
// FOREBAY_BAD_HANDLE if the token is damaged or of another kind; FOREBAY_STALE_HANDLE if its file
// was closed.
absl::StatusOr<Redeemed> RedeemToken(TokenKind kind, const Sharing::Token& token, int flags);

}  // namespace forebay::emulation
