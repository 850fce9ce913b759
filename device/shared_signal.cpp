#include "device/shared_signal.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <tuple>

namespace forebay::emulation {

absl::StatusOr<std::shared_ptr<SharedSignal>> SharedSignal::Create() {
  std::array<int, 2> ends = {-1, -1};
  std::ignore = pipe2(ends.data(), O_CLOEXEC);
  FOREBAY_ASSIGN_OR_RETURN(const Descriptor reader, Descriptor::Adopt(ends[0], "pipe2"));
  FOREBAY_ASSIGN_OR_RETURN(const Descriptor writer, Descriptor::Adopt(ends[1], "pipe2"));
  // One descriptor is then both ends, so a write always has a reader.
  FOREBAY_ASSIGN_OR_RETURN(Descriptor both, writer.Reopen(O_RDWR | O_NONBLOCK));
  auto signal = std::make_shared<SharedSignal>(std::move(both), true);
  signal->Fire();
  return signal;
}

absl::StatusOr<std::shared_ptr<SharedSignal>> SharedSignal::Open(const Sharing::Token& token) {
  FOREBAY_ASSIGN_OR_RETURN(Redeemed opened,
                           RedeemToken(TokenKind::kEvent, token, O_RDONLY | O_NONBLOCK));
  return std::make_shared<SharedSignal>(std::move(opened.file), false);
}

void SharedSignal::Expect() {
  char byte = 0;
  if (pending_++ == 0) std::ignore = read(pipe_.get(), &byte, 1);
}

void SharedSignal::Fire() {
  if (--pending_ == 0) std::ignore = write(pipe_.get(), "", 1);
}

bool SharedSignal::Poll(int timeout_ms) const {
  pollfd watched = {.fd = pipe_.get(), .events = POLLIN, .revents = 0};
  return TEMP_FAILURE_RETRY(poll(&watched, 1, timeout_ms)) > 0;
}

}  // namespace forebay::emulation
