// A second process for the running test: the same program, executed afresh to run only that test.
// The test's body asks which of the two it is in.
#pragma once

#include <sys/types.h>

#include <cstddef>

namespace forebay::test {

// A call that finds the other side gone, or silent for a minute, ends the test.
class Partner {
 public:
  Partner();
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;
  ~Partner();

  bool is_second() const { return is_second_; }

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

  // For the first process. Join expects the second to pass.
  void Join();
  void Kill();

 private:
  void Write(void* bytes, size_t size, int descriptor) const;
  // Returns the descriptor that came along, or -1.
  int Read(void* bytes, size_t size) const;

  bool is_second_ = false;
  int socket_ = -1;
  int output_ = -1;  // of the second
  pid_t second_ = 0;
};

}  // namespace forebay::test
