// A lock for sections of a few dozen instructions: one exchange to take, one store to release.
//
// Nobody is woken, so a waiter polls. It backs off to sleeping, because the holder may be in a
// driver call that takes milliseconds.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace forebay {

class SpinLock {
 public:
  bool try_lock() { return !locked_.exchange(true, std::memory_order_acquire); }
  void unlock() { locked_.store(false, std::memory_order_release); }
  void lock() {
    if (!try_lock()) [[unlikely]] {
      WaitAndLock();
    }
  }

 private:
  static constexpr int kSpins = 128;
  static constexpr int kYields = 32;

  static void Pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  [[gnu::noinline]] void WaitAndLock() {
    for (int round = 0; locked_.load(std::memory_order_relaxed) || !try_lock();) {
      if (round == kSpins + kYields) {
        std::this_thread::sleep_for(std::chrono::microseconds(20));
      } else if (round++ < kSpins) {
        Pause();
      } else {
        std::this_thread::yield();
      }
    }
  }

  std::atomic<bool> locked_{false};
};

}  // namespace forebay
