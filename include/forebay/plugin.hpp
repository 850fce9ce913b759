// For a plug-in that is written in C++: it throws inside, and its table returns statuses.
//
//   void Allocate(int device, forebay_memory_kind kind, size_t bytes, void** pointer) {
//     if (...) throw forebay::plugin::Failure(FOREBAY_OUT_OF_MEMORY, "the card is full");
//   }
//
//   table.allocate = forebay::plugin::Guarded<Allocate>;
//   table.last_error = forebay::plugin::LastError;
#pragma once

#include <array>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "forebay/plugin.h"

// Hidden, so that two plug-ins in a process share nothing.
#pragma GCC visibility push(hidden)

namespace forebay::plugin {

class Failure : public std::runtime_error {
 public:
  Failure(forebay_status status, const std::string& cause)
      : runtime_error(cause), status_(status) {}

  forebay_status status() const noexcept { return status_; }

 private:
  forebay_status status_;
};

// An array, because a call may come after the thread's destructors have run.
inline thread_local std::array<char, 512> last_error;

inline const char* LastError() noexcept { return last_error.data(); }

// Any other std::exception is FOREBAY_DEVICE_ERROR.
template <auto kFunction, class... Args>
forebay_status Guarded(Args... args) noexcept {
  try {
    kFunction(args...);
    return FOREBAY_OK;
  } catch (const std::exception& error) {
    std::snprintf(last_error.data(), last_error.size(), "%s", error.what());
    const auto* const failure = dynamic_cast<const Failure*>(&error);
    return failure != nullptr ? failure->status() : FOREBAY_DEVICE_ERROR;
  }
}

}  // namespace forebay::plugin

#pragma GCC visibility pop
