#include "device/sim/timeline.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>

namespace forebay::sim {
namespace {

constexpr uint64_t kNever = std::numeric_limits<uint64_t>::max();

uint64_t SaturatingAdd(uint64_t a, uint64_t b) { return a > kNever - b ? kNever : a + b; }

}  // namespace

// A wait, an effect or a gate. Kept out of line, because most work is none of them.
struct Timeline::Action {
  Point after;
  std::function<void()> effect;
  std::shared_ptr<const SharedSignal> gate;
};

struct Timeline::Work {
  uint64_t due = 0;
  uint64_t count = 0;  // of the queue's work up to here; plain work that is due together is merged
  std::unique_ptr<Action> action;
};

struct Timeline::Queue {
  // From `head` on. Unlike a deque, a vector stops allocating once it is warm.
  std::vector<Work> pending;
  size_t head = 0;
  uint64_t pushed = 0;
  uint64_t completed = 0;
  uint64_t blocked_in = 0;  // the epoch; spares going down a chain of waits again
  bool stalled = false;

  bool idle() const { return completed == pushed; }
  const Work& front() const { return pending[head]; }
  // What the front work is still waiting for, or null.
  const Point* Awaited() const {
    if (!front().action) return nullptr;
    const Point& after = front().action->after;
    return after.queue && after.queue->completed < after.count ? &after : nullptr;
  }
  bool AtShutGate() const {
    const Action* action = front().action.get();
    return action && action->gate && !action->gate->Done();
  }
};

Timeline::Timeline(const forebay_sim_config& config)
    : lag_(config.lag), jitter_(config.jitter), random_state_(config.seed) {}

// Queues that wait for each other own each other.
Timeline::~Timeline() {
  for (const auto& queue : queues_) queue->pending.clear();
}

std::shared_ptr<Timeline::Queue> Timeline::AddQueue() {
  if (queues_.size() > 2 * queues_after_drop_) DropAbandonedQueues();
  return queues_.emplace_back(std::make_shared<Queue>());
}

void Timeline::SetStalled(const std::shared_ptr<Queue>& queue, bool stalled) {
  Reached(End(queue));  // what was due before the stall is complete
  if (std::exchange(queue->stalled, stalled)) ++epoch_;
}

void Timeline::Push(Queue& queue) { Append(queue, DrawDue(), nullptr); }

void Timeline::PushEffect(Queue& queue, std::function<void()> effect) {
  Append(queue, DrawDue(), std::make_unique<Action>(Action{{}, std::move(effect), nullptr}));
  ++pending_effects_;
}

void Timeline::PushUnjittered(Queue& queue) { Append(queue, SaturatingAdd(now_, lag_), nullptr); }

void Timeline::PushWait(Queue& queue, const Point& point) {
  if (point.queue.get() == &queue || Reached(point)) return;
  Append(queue, now_, std::make_unique<Action>(Action{point, nullptr, nullptr}));
}

void Timeline::PushWaitForAll(Queue& queue) {
  for (const auto& other : queues_) PushWait(queue, End(other));
}

void Timeline::PushGate(Queue& queue, std::shared_ptr<const SharedSignal> gate) {
  Append(queue, now_, std::make_unique<Action>(Action{{}, nullptr, std::move(gate)}));
}

uint64_t Timeline::Pushed(const Queue& queue) { return queue.pushed; }

bool Timeline::Reached(const Point& point) {
  return !point.queue || Run({point.queue.get(), point.count}, Pace::kByClock);
}

bool Timeline::Finish(const Point& point) {
  return !point.queue || Run({point.queue.get(), point.count}, Pace::kAtOnce);
}

bool Timeline::FinishAll() {
  FinishEffects();
  bool unhindered = true;
  for (const auto& queue : queues_) unhindered &= Run({queue.get(), queue->pushed}, Pace::kAtOnce);
  return unhindered;
}

void Timeline::FinishGate(const std::shared_ptr<const SharedSignal>& gate) {
  if (!gate->Done()) shut_gate_ = gate;
}

void Timeline::FinishEffects() {
  ++epoch_;
  RunInOrder(kNever);
}

uint64_t Timeline::DrawDue() {
  const uint64_t due = SaturatingAdd(now_, lag_);
  if (jitter_ == 0) return due;
  return SaturatingAdd(due, Draw(random_state_) % SaturatingAdd(jitter_, 1));
}

void Timeline::Append(Queue& queue, uint64_t due, std::unique_ptr<Action> action) {
  auto& pending = queue.pending;
  if (!action && !queue.idle() && !pending.back().action && pending.back().due == due) {
    pending.back().count = ++queue.pushed;
    return;
  }
  if (pending.size() == pending.capacity()) Compact(queue);
  pending.push_back({due, ++queue.pushed, std::move(action)});
}

// Unless that frees half of the vector, it is better to let it grow.
void Timeline::Compact(Queue& queue) {
  Run({&queue, queue.pushed}, Pace::kByClock);
  auto& pending = queue.pending;
  if (2 * queue.head < pending.size()) return;
  pending.erase(pending.begin(), pending.begin() + static_cast<ptrdiff_t>(queue.head));
  queue.head = 0;
}

bool Timeline::Run(Goal goal, Pace pace) {
  bool unhindered = true;
  if (pace == Pace::kAtOnce) ++epoch_;
  goals_.clear();
  while (true) {
    Queue& queue = *goal.queue;
    if (queue.completed >= goal.count) {
      if (goals_.empty()) return unhindered;
      goal = goals_.back();
      goals_.pop_back();
      continue;
    }
    const Work& work = queue.front();
    if (pace == Pace::kByClock &&
        (queue.stalled || work.due > now_ || queue.blocked_in == epoch_)) {
      for (const Goal& waiting : goals_) waiting.queue->blocked_in = epoch_;
      return false;
    }
    if (std::exchange(queue.stalled, false)) unhindered = false;
    if (queue.AtShutGate()) {
      if (pace == Pace::kByClock) return false;
      shut_gate_ = work.action->gate;
      return unhindered;
    }
    if (const Point* awaited = queue.Awaited()) {
      goals_.push_back(std::exchange(goal, {awaited->queue.get(), awaited->count}));
    } else if (work.count > goal.count) {
      queue.completed = goal.count;  // part of a merged run
    } else {
      CompleteFront(queue);
    }
  }
}

// Effects on different queues take place in the order in which they fall due.
void Timeline::RunInOrder(uint64_t latest_due) {
  while (pending_effects_ > 0) {
    Queue* next = nullptr;
    for (const auto& queue : queues_) {
      if (queue->idle() || queue->stalled || queue->Awaited() || queue->AtShutGate()) continue;
      if (!next || queue->front().due < next->front().due) next = queue.get();
    }
    if (!next || next->front().due > latest_due) return;
    CompleteFront(*next);
  }
}

void Timeline::CompleteFront(Queue& queue) {
  const Work work = std::move(queue.pending[queue.head++]);
  queue.completed = work.count;
  if (work.action && work.action->effect) {
    --pending_effects_;
    work.action->effect();
  }
}

void Timeline::DropAbandonedQueues() {
  for (const auto& queue : queues_) Run({queue.get(), queue->pushed}, Pace::kByClock);
  std::erase_if(queues_, [](const auto& queue) { return queue.use_count() == 1 && queue->idle(); });
  queues_after_drop_ = queues_.size();
}

}  // namespace forebay::sim
