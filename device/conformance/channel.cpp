#include "device/conformance/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace forebay::conformance {
namespace {

void CheckTransfer(ssize_t transferred, size_t size) {
  if (std::cmp_not_equal(transferred, size))
    throw std::runtime_error("the other process is gone or silent");
}

// Some bytes, and room for one descriptor.
struct Packet {
  Packet(void* bytes, size_t size) : payload{bytes, size} {
    header.msg_iov = &payload;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  iovec payload;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

void Channel::SendDescriptor(int descriptor) const {
  char byte = 0;
  Write(&byte, 1, descriptor);
  close(descriptor);
}

int Channel::ReceiveDescriptor() const {
  char byte = 0;
  return Read(&byte, 1);
}

void Channel::Meet() const {
  Send('.');
  Receive<char>();
}

void Channel::AwaitExit() const {
  char byte = 0;
  CheckTransfer(TEMP_FAILURE_RETRY(recv(socket_, &byte, 1, 0)), 0);
}

void Channel::Write(void* bytes, size_t size, int descriptor) const {
  Packet packet(bytes, size);
  if (descriptor < 0) {
    packet.header.msg_controllen = 0;
  } else {
    auto* const rights = reinterpret_cast<cmsghdr*>(packet.control.data());
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof descriptor);
    std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  }
  CheckTransfer(sendmsg(socket_, &packet.header, MSG_NOSIGNAL), size);
}

int Channel::Read(void* bytes, size_t size) const {
  Packet packet(bytes, size);
  CheckTransfer(TEMP_FAILURE_RETRY(recvmsg(socket_, &packet.header, 0)), size);
  int descriptor = -1;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header)) {
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
  }
  return descriptor;
}

}  // namespace forebay::conformance
