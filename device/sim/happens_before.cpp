#include "device/sim/happens_before.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"

namespace forebay::sim {

struct VectorClock {
  struct Entry {
    std::weak_ptr<Lane> lane;
    uint64_t position = 0;
  };

  absl::flat_hash_map<uint64_t, Entry> by_stream_id;
  mutable bool observed = false;  // saves going through the entries again

  // Leaves out what nobody can ask about, and what the host knows anyway.
  void Include(const std::weak_ptr<Lane>& weak_lane, uint64_t position) {
    const auto lane = weak_lane.lock();
    if (!lane || position <= lane->observed) return;
    Entry& entry = by_stream_id[lane->stream_id];
    if (position > entry.position) entry = {lane, position};
  }

  void Include(const VectorClock* other) {
    if (!other) return;
    for (const auto& [id, entry] : other->by_stream_id) Include(entry.lane, entry.position);
  }
};

namespace {

void ObserveUpTo(const std::weak_ptr<Lane>& weak_lane, uint64_t position) {
  const auto lane = weak_lane.lock();
  if (lane && position > lane->observed) lane->observed.store(position, std::memory_order_release);
}

}  // namespace

bool Mark::Precedes(const Lane& later) const {
  if (lane.get() == &later || Observed()) return true;
  if (!later.waited || lane->capture != later.capture) return false;
  const auto found = later.waited->by_stream_id.find(lane->stream_id);
  return found != later.waited->by_stream_id.end() && position <= found->second.position;
}

void Stamp::Take(const std::shared_ptr<Lane>& lane) {
  if (lane->waited && lane->waited->observed) lane->waited = nullptr;
  position_ = lane->queued > lane->observed ? lane->queued : 0;
  if (position_ > 0) lane_ = lane;
  waited_ = lane->waited;
}

void Stamp::Observe() {
  if (position_ > 0) ObserveUpTo(lane_, std::exchange(position_, 0));
  if (waited_ && !std::exchange(waited_->observed, true)) {
    for (const auto& [id, entry] : waited_->by_stream_id) ObserveUpTo(entry.lane, entry.position);
  }
}

void Stamp::OrderBefore(Lane& lane) const {
  if (position_ == 0 && !waited_) return;
  auto merged = std::make_shared<VectorClock>();
  merged->Include(lane.waited.get());
  merged->Include(waited_.get());
  merged->Include(lane_, position_);
  lane.waited = std::move(merged);
}

std::shared_ptr<Lane> Lanes::Add(uint64_t stream_id) {
  if (lanes_.size() > 2 * size_after_drop_) DropFinished();
  auto lane = std::make_shared<Lane>();
  lane->stream_id = stream_id;
  lanes_.push_back(lane);
  return lane;
}

Stamp Lanes::StampAll() const {
  VectorClock all;
  for (const auto& weak_lane : lanes_) {
    if (const auto lane = weak_lane.lock()) all.Include(lane, lane->queued);
  }
  Stamp stamp;
  if (!all.by_stream_id.empty()) stamp.waited_ = std::make_shared<VectorClock>(std::move(all));
  return stamp;
}

void Lanes::ObserveAll() {
  for (const auto& weak_lane : lanes_) {
    if (const auto lane = weak_lane.lock()) lane->observed = lane->queued;
  }
}

void Lanes::DropFinished() {
  std::erase_if(lanes_, [](const std::weak_ptr<Lane>& weak_lane) {
    const auto lane = weak_lane.lock();
    return !lane || (lane->closed && lane->observed == lane->queued);
  });
  size_after_drop_ = lanes_.size();
}

}  // namespace forebay::sim
