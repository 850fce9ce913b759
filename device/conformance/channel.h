// Values and file descriptors, passed between the two processes of a rule.
#pragma once

#include <cstddef>

namespace forebay::conformance {

// It does not own the socket. A call that finds the other side gone throws.
class Channel {
 public:
  explicit Channel(int socket) : socket_(socket) {}

  template <class Value>
  void Send(Value value) const {
    Write(&value, sizeof value, -1);
  }
  template <class Value>
  Value Receive() const {
    Value value{};
    Read(&value, sizeof value);
    return value;
  }
  // Closes it in this process.
  void SendDescriptor(int descriptor) const;
  int ReceiveDescriptor() const;
  // Returns once both sides have called it.
  void Meet() const;
  void AwaitExit() const;

 protected:
  int socket_;

 private:
  void Write(void* bytes, size_t size, int descriptor) const;
  // Returns the descriptor that came along, or -1.
  int Read(void* bytes, size_t size) const;
};

}  // namespace forebay::conformance
