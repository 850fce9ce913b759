#include "allocator/service/idle_timer.h"

#include <pthread.h>

#include <csignal>

#include "absl/cleanup/cleanup.h"

namespace forebay {

IdleTimer::IdleTimer(std::chrono::milliseconds period, std::function<void()> tick) {
  // A new thread inherits the mask, and the host program's signals are not for this one.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };
  thread_ = std::thread(&IdleTimer::Run, this, period, std::move(tick));
}

IdleTimer::~IdleTimer() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  thread_.join();
}

void IdleTimer::Run(std::chrono::milliseconds period, const std::function<void()>& tick) {
  std::unique_lock lock(mutex_);
  while (!stop_requested_.wait_for(lock, period, [this] { return stopping_; })) {
    lock.unlock();
    try {
      tick();
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next tick tries again
    }
    lock.lock();
  }
}

}  // namespace forebay
