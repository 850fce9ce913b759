// The time of a record. The system's clock would cost as much as the allocation does.
#pragma once

#include <chrono>
#include <cstdint>

namespace forebay::recording {

inline uint64_t Ticks() {
#if defined(__x86_64__)
  return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
  uint64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return std::chrono::steady_clock::now().time_since_epoch().count();
#endif
}

// Turns ticks into nanoseconds since it was made.
class Clock {
 public:
  // Measures the rate again, over all the time so far.
  void Calibrate() {
    const std::chrono::duration<double, std::nano> elapsed =
        std::chrono::steady_clock::now() - start_;
    ns_per_tick_ = elapsed.count() / static_cast<double>(Ticks() - first_tick_ + 1);
  }

  // Another core's counter may be a little behind.
  uint64_t ToNanoseconds(uint64_t ticks) const {
    const auto since = static_cast<int64_t>(ticks - first_tick_);
    return since > 0 ? static_cast<int64_t>(static_cast<double>(since) * ns_per_tick_) : 0;
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  uint64_t first_tick_ = Ticks();
  double ns_per_tick_ = 0;
};

}  // namespace forebay::recording
