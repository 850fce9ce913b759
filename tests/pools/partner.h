// A second process, which is this program started again, and does as it is told.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "forebay/pools.h"

namespace forebay::test {

inline constexpr std::string_view kPartnerFlag = "--partner";

int RunAsPartner(const std::string& backend);

class Partner {
 public:
  enum class Verb : uint8_t { kImport, kRead, kFill, kClose, kExport };

  // The partner numbers its imports from 0. kExport makes a block of `value` MiB, filled with 77.
  struct Message {
    Verb verb = Verb::kImport;
    int index = 0;
    int64_t value = 0;
    forebay_share_handle handle{};
    forebay_status status = FOREBAY_OK;
  };

  explicit Partner(const std::string& backend);
  Partner(const Partner&) = delete;
  Partner& operator=(const Partner&) = delete;
  ~Partner();

  void Send(const Message& request) const;
  bool HasAnswered(int within_ms) const;
  Message Receive() const;
  Message Ask(const Message& request) const;

  // The size of the block.
  int64_t Import(const forebay_share_handle& handle) const;
  forebay_status TryImport(const forebay_share_handle& handle) const;
  int64_t Read(int index) const { return Ask({.verb = Verb::kRead, .index = index}).value; }
  void Kill();

 private:
  pid_t pid_ = 0;
  int socket_ = -1;
};

}  // namespace forebay::test
