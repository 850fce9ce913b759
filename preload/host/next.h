// The definition of a function that the program would have had without this library.
#pragma once

#include <dlfcn.h>

#include <atomic>

namespace forebay::preload::host {

// It is looked up on first use, without the C++ library's guards for static variables.
template <class Function>
class Next {
 public:
  explicit constexpr Next(const char* name) : name_(name) {}

  // Null if there is none.
  Function* Get() {
    if (!looked_up_) {
      function_ = reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name_));
      if (function_ == nullptr) dlerror();  // the failure is not the program's
      looked_up_ = true;
    }
    return function_;
  }

 private:
  const char* name_;
  std::atomic<Function*> function_{nullptr};
  std::atomic<bool> looked_up_{false};
};

}  // namespace forebay::preload::host
