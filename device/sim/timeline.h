// When queued work completes. What the host knows of that is in happens_before.h.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "device/sim/common.h"
#include "forebay/sim.h"

namespace forebay::sim {

// Work is completed only when someone looks, unless it has an effect: then AdvanceTo runs it.
class Timeline {
 public:
  struct Queue;

  // Reached once that much of the queue's work is complete. The default one always is.
  struct Point {
    std::shared_ptr<Queue> queue;
    uint64_t count = 0;
  };

  explicit Timeline(const forebay_sim_config& config);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  // The queue's work still runs after the caller lets go of it.
  std::shared_ptr<Queue> AddQueue();
  void SetStalled(const std::shared_ptr<Queue>& queue, bool stalled);

  void AdvanceTo(uint64_t now) {
    if (now != now_) ++epoch_;
    now_ = now;
    if (pending_effects_ > 0) RunInOrder(now);
  }

  // Work that is due in lag + jitter ticks.
  void Push(Queue& queue);
  void PushEffect(Queue& queue, std::function<void()> effect);
  // Work that is due in lag ticks. It draws no jitter, so it never moves the work behind it.
  void PushUnjittered(Queue& queue);
  void PushWait(Queue& queue, const Point& point);
  void PushWaitForAll(Queue& queue);
  // A wait for another process.
  void PushGate(Queue& queue, std::shared_ptr<const SharedSignal> gate);

  static uint64_t Pushed(const Queue& queue);
  static Point End(const std::shared_ptr<Queue>& queue) { return {queue, Pushed(*queue)}; }

  bool Reached(const Point& point);
  // These complete work at once, whatever the clock says. False if they had to end a stall.
  // They stop short at a shut gate: the caller then takes it, waits for it and tries again.
  [[nodiscard]] bool Finish(const Point& point);
  [[nodiscard]] bool FinishAll();
  void FinishGate(const std::shared_ptr<const SharedSignal>& gate);
  bool stopped_at_gate() const { return shut_gate_ != nullptr; }
  std::shared_ptr<const SharedSignal> TakeShutGate() { return std::exchange(shut_gate_, nullptr); }
  // Runs the effects that nothing holds back, whatever the clock says.
  void FinishEffects();

 private:
  struct Action;
  struct Work;
  struct Goal {
    Queue* queue;
    uint64_t count;
  };
  enum class Pace : uint8_t { kByClock, kAtOnce };

  uint64_t DrawDue();
  void Append(Queue& queue, uint64_t due, std::unique_ptr<Action> action);
  void Compact(Queue& queue);
  // False if it met a stall or, by the clock, work that is not yet due.
  bool Run(Goal goal, Pace pace);
  void RunInOrder(uint64_t latest_due);
  void CompleteFront(Queue& queue);
  void DropAbandonedQueues();

  uint64_t lag_;
  uint64_t jitter_;
  uint64_t random_state_;
  uint64_t now_ = 0;
  uint64_t epoch_ = 1;  // moves on whenever blocked work may have become able to run
  size_t pending_effects_ = 0;
  std::vector<std::shared_ptr<Queue>> queues_;
  size_t queues_after_drop_ = 0;
  std::shared_ptr<const SharedSignal> shut_gate_;
  std::vector<Goal> goals_;  // Run's stack: chains of waits can be too long to recurse along
};

}  // namespace forebay::sim
