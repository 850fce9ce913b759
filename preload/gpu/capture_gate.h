// Keeps a wait for the whole device apart from graph captures, which it would end.
#pragma once

#include <array>
#include <atomic>
#include <thread>

namespace forebay::preload {

// A waiter takes a seat, and then looks at the gate; a capture closes the gate, and then looks at
// the seats. That costs a waiter one atomic exchange, where a shared lock would cost two.
class CaptureGate {
 public:
  bool closed() const { return closed_; }

  // Returns when all waits that began before it are over.
  void Close() {
    closed_ = true;
    for (const Seat& seat : seats_) {
      while (seat.taken) std::this_thread::yield();
    }
  }
  void Open() { closed_ = false; }

  // Runs `wait`, or `otherwise` if the gate is closed.
  template <class Wait, class Otherwise>
  auto Pass(Wait wait, Otherwise otherwise) {
    Seat& seat = TakeSeat();
    const bool open = !closed_;
    const auto result = open ? wait() : decltype(wait()){};
    seat.taken.store(false, std::memory_order_release);
    return open ? result : otherwise();
  }

 private:
  struct alignas(64) Seat {
    std::atomic<bool> taken{false};
  };

  Seat& TakeSeat() {
    for (size_t index = 0;; index = (index + 1) % seats_.size()) {
      Seat& seat = seats_[index];
      if (!seat.taken.load(std::memory_order_relaxed) && !seat.taken.exchange(true)) return seat;
    }
  }

  std::atomic<bool> closed_{false};
  std::array<Seat, 64> seats_;
};

}  // namespace forebay::preload
