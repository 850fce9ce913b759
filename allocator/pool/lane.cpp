#include "allocator/pool/lane.h"

#include <mutex>

namespace forebay {

Lane::Lane(Pool* owner, Events& events) : pool(owner), timeline(events) {
  for (const Zone zone : kZones) {
    heaps[zone].pool = owner;
    heaps[zone].lane = this;
    heaps[zone].zone = zone;
  }
}

Lanes::Lanes(Pool* pool, Device& device, Events& events, bool always_log)
    : pool_(pool), device_(device), events_(events), always_log_(always_log) {}

absl::StatusOr<Lane*> Lanes::Find(Stream stream) {
  if (Lane* lane = FindQuickly(stream)) return lane;
  auto known = registered_.find(stream);
  if (known == registered_.end()) {
    FOREBAY_ASSIGN_OR_RETURN(const StreamInfo info, device_.InspectStream(stream));
    if (info.capturing) {
      return Error(FOREBAY_STREAM_CAPTURING,
                   "stream %p is capturing a graph, and a pool's blocks must not be captured: the "
                   "graph would use them after they were freed",
                   stream);
    }
    if (stream != nullptr) return LaneFor(info.id);
    known = registered_.emplace(stream, info.id).first;
  }
  Lane* lane = LaneFor(known->second);
  lane->handle.store(ToAddress(stream), std::memory_order_release);
  recent_[RecentIndex(stream)].store(lane, std::memory_order_release);
  return lane;
}

void Lanes::Register(Stream stream, uint64_t id) {
  registered_[stream] = id;
  if (const auto seen = by_id_.find(id); seen != by_id_.end()) {
    seen->second->handle.store(ToAddress(stream), std::memory_order_release);
  }
}

void Lanes::Unregister(Stream stream) {
  const auto known = registered_.extract(stream);
  const auto seen = known ? by_id_.find(known.mapped()) : by_id_.end();
  if (seen == by_id_.end()) return;
  Lane& lane = *seen->second;
  {
    // A slot that is freed after this sees a bare lane, and one freed before is behind the event.
    const std::lock_guard lock(lane.slabs.lock);
    lane.handle.store(Lane::kBare, std::memory_order_relaxed);
  }
  lane.timeline.NoteEverything();
  lane.timeline.RecordIfPossible(stream);
}

void Lanes::ForgetRecent() {
  for (auto& lane : recent_) lane.store(nullptr, std::memory_order_relaxed);
}

const Lane& Lanes::Busiest() const {
  return **std::ranges::max_element(lanes_, {}, &Lane::block_allocations);
}

Lane* Lanes::LaneFor(uint64_t id) {
  if (const auto seen = by_id_.find(id); seen != by_id_.end()) return seen->second;
  Lane* lane = FindUnused();
  if (lane != nullptr) {
    by_id_.erase(lane->stream_id);
    lane->timeline.ForgetWaits();
  } else {
    lane = lanes_.emplace_back(std::make_unique<Lane>(pool_, events_)).get();
    if (lanes_.size() > 1 || always_log_) {
      lanes_.front()->timeline.StartLogging();
      lane->timeline.StartLogging();
    }
  }
  lane->stream_id = id;
  return by_id_[id] = lane;
}

// Nobody says when a bare stream dies. One with no blocks and no pending work is as good as dead,
// and a new stream takes over its lane, holes and all.
Lane* Lanes::FindUnused() {
  for (const auto& lane : lanes_) {
    if (!lane->is_bare() || lane->references > 0) continue;
    if (lane->block_allocations != lane->block_frees) continue;
    if (const std::lock_guard lock(lane->slabs.lock);
        lane->slabs.allocations != lane->slabs.frees) {
      continue;
    }
    lane->timeline.Observe(std::nullopt);
    if (!lane->timeline.pending()) return lane.get();
  }
  return nullptr;
}

}  // namespace forebay
