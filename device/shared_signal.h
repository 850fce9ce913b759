// The part of an event that another process sees: a pipe that holds a byte while no record is
// pending. Its creator's death closes the pipe, which wakes a waiter just the same.
#pragma once

#include <memory>

#include "device/descriptor.h"

namespace forebay::emulation {

class SharedSignal {
 public:
  static absl::StatusOr<std::shared_ptr<SharedSignal>> Create();
  static absl::StatusOr<std::shared_ptr<SharedSignal>> Open(const Sharing::Token& token);

  SharedSignal(Descriptor pipe, bool ours) : pipe_(std::move(pipe)), ours_(ours) {}

  // Whether it was created, not opened.
  bool ours() const { return ours_; }
  absl::StatusOr<Sharing::Token> Token() const { return IssueToken(TokenKind::kEvent, pipe_); }

  // The creator's side, for one thread at a time. Each Expect is followed by one Fire.
  void Expect();
  void Fire();

  bool Done() const { return Poll(0); }
  void Wait() const { Poll(-1); }

 private:
  bool Poll(int timeout_ms) const;

  Descriptor pipe_;
  bool ours_;
  uint64_t pending_ = 1;  // until Create fires
};

}  // namespace forebay::emulation
