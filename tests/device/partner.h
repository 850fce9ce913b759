// A second process for the running test: the same program, executed afresh to run only that test.
// The test's body asks which of the two it is in.
#pragma once

#include <sys/types.h>

#include "device/conformance/channel.h"

namespace forebay::test {

// A call that finds the other side gone, or silent for a minute, ends the test.
class Partner : public conformance::Channel {
 public:
  Partner();
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;
  ~Partner();

  bool is_second() const { return is_second_; }

  // For the first process. Join expects the second to pass.
  void Join();
  void Kill();

 private:
  bool is_second_ = false;
  int output_ = -1;  // of the second
  pid_t second_ = 0;
};

}  // namespace forebay::test
