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

struct Timeline::Work {
  uint64_t due = 0;
  Point after;
  std::function<void()> effect;
  uint64_t count = 0;  // of the queue's work up to here; plain work that is due together is merged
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
  Work& front() { return pending[head]; }
  bool FrontIsWaiting() {
    const Point& after = front().after;
    return after.queue && after.queue->completed < after.count;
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

void Timeline::Push(Queue& queue, std::function<void()> effect) {
  const uint64_t due = SaturatingAdd(SaturatingAdd(now_, lag_), DrawJitter());
  if (effect) {
    ++pending_effects_;
    Append(queue, {due, {}, std::move(effect)});
  } else {
    PushPlain(queue, due);
  }
}

void Timeline::PushUnjittered(Queue& queue) { PushPlain(queue, SaturatingAdd(now_, lag_)); }

void Timeline::PushWait(Queue& queue, const Point& point) {
  if (point.queue.get() != &queue && !Reached(point)) Append(queue, {now_, point, nullptr});
}

void Timeline::PushWaitForAll(Queue& queue) {
  for (const auto& other : queues_) PushWait(queue, End(other));
}

uint64_t Timeline::Pushed(const Queue& queue) { return queue.pushed; }

bool Timeline::Reached(const Point& point) {
  return !point.queue || Run({point.queue.get(), point.count}, Pace::kByClock);
}

bool Timeline::Finish(const Point& point) {
  return !point.queue || Run({point.queue.get(), point.count}, Pace::kAtOnce);
}

bool Timeline::FinishAll() {
  RunInOrder(kNever);
  bool unhindered = true;
  for (const auto& queue : queues_) unhindered &= Run({queue.get(), queue->pushed}, Pace::kAtOnce);
  return unhindered;
}

// SplitMix64: the standard distributions differ from one library to the next.
uint64_t Timeline::DrawJitter() {
  if (jitter_ == 0) return 0;
  uint64_t bits = random_state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return (bits ^ (bits >> 31)) % SaturatingAdd(jitter_, 1);
}

void Timeline::PushPlain(Queue& queue, uint64_t due) {
  if (!queue.idle()) {
    Work& last = queue.pending.back();
    if (!last.effect && !last.after.queue && last.due == due) {
      last.count = ++queue.pushed;
      return;
    }
  }
  Append(queue, {due, {}, nullptr});
}

void Timeline::Append(Queue& queue, Work work) {
  auto& pending = queue.pending;
  if (pending.size() == pending.capacity()) {
    Run({&queue, queue.pushed}, Pace::kByClock);
    if (2 * queue.head >= pending.size()) {
      pending.erase(pending.begin(), pending.begin() + static_cast<ptrdiff_t>(queue.head));
      queue.head = 0;
    }
  }
  work.count = ++queue.pushed;
  pending.push_back(std::move(work));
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
    if (queue.FrontIsWaiting()) {
      goals_.push_back(std::exchange(goal, {work.after.queue.get(), work.after.count}));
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
      if (queue->idle() || queue->stalled || queue->FrontIsWaiting()) continue;
      if (!next || queue->front().due < next->front().due) next = queue.get();
    }
    if (!next || next->front().due > latest_due) return;
    CompleteFront(*next);
  }
}

void Timeline::CompleteFront(Queue& queue) {
  const Work work = std::move(queue.pending[queue.head++]);
  queue.completed = work.count;
  if (work.effect) {
    --pending_effects_;
    work.effect();
  }
}

void Timeline::DropAbandonedQueues() {
  for (const auto& queue : queues_) Run({queue.get(), queue->pushed}, Pace::kByClock);
  std::erase_if(queues_, [](const auto& queue) { return queue.use_count() == 1 && queue->idle(); });
  queues_after_drop_ = queues_.size();
}

}  // namespace forebay::sim
