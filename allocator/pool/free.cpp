#include "allocator/pool/fast_path.h"

namespace forebay {

// Finds the live allocation at `address`, and calls one of the two functions on it. A slot's is
// called under its lane's lock, so that it cannot be freed in between.
template <class OnSlot, class OnBlock>
std::optional<Pool::Allocation> Pool::WithLive(Address address, OnSlot on_slot, OnBlock on_block) {
  if (OwnerOf(address) != this) return std::nullopt;
  const AddressMap::Entry entry = AddressMap::Find(address);
  if (!entry.is_slab()) {
    if (entry.block()->address != address) return std::nullopt;
    on_block(*entry.block());
    return Allocation{entry.block()};
  }
  Slab& slab = *entry.slab();
  const std::lock_guard lock(slab.lane->slabs.lock);
  size_t index = 0;
  if (!slab.FindSlot(address, index) || !slab.slot(index).in_use()) return std::nullopt;
  on_slot(slab, index);
  return Allocation{slab.block, index};
}

absl::StatusOr<bool> Pool::RecordStream(Address address, Stream stream) {
  const std::lock_guard lock(lock_);
  FOREBAY_ASSIGN_OR_RETURN(Lane* const user, lanes_.Find(stream));
  const auto allocation = WithLive(
      address,
      [&](Slab& slab, size_t index) {
        if (slab.lane != user) slab.slot(index).set_state(Slot::kShared);
      },
      [&](Block& block) {
        if (HeapOf(block).lane != user) block.flags |= Block::kShared;
      });
  if (allocation && &allocation->lane() != user) Share(sharers_[address], *user);
  return allocation.has_value();
}

absl::StatusOr<bool> Pool::Free(Address address, LiveStream stream) {
  const std::lock_guard lock(lock_);
  Lane* named = nullptr;
  if (stream) {
    const absl::StatusOr<Lane*> lane = lanes_.Find(*stream);
    // After the driver has shut down there is no work left to order.
    if (!lane.ok() && CodeOf(lane.status()) != FOREBAY_UNAVAILABLE) return lane.status();
    named = lane.value_or(nullptr);
  }
  const auto allocation = WithLive(
      address,
      [](Slab& slab, size_t index) {
        slab.lane->slabs.RetireSlot(slab, index);
        slab.slot(index).set_state(Slot::kParked);
      },
      [&](Block& block) { TakeBack(*HeapOf(block).lane, &block); });
  if (!allocation) return false;

  Lane& owner = allocation->lane();
  Sharers sharers;
  if (auto shared = sharers_.extract(address)) sharers = std::move(shared.mapped());
  if (named != nullptr && named != &owner) Share(sharers, *named);
  const auto stream_of = [&](Lane& lane) { return &lane == named ? stream : lane.live_stream(); };

  const bool batch_is_full = NoteFree(owner, *allocation);
  Hazards hazards{owner.timeline.NoteUse()};
  for (Lane* sharer : sharers) {
    hazards.push_back(sharer->timeline.NoteUse());
    --sharer->references;
  }
  if (allocation->Has(Block::kViewed)) views_.NoteHazards(allocation->block, hazards);

  const bool direct = allocation->Has(Block::kDirect);
  const bool parks = direct || !sharers.empty();
  if (parks) {
    ++owner.references;
    parked_.push_back({*allocation, std::move(hazards)});
  } else {
    Recycle(owner, *allocation);
  }

  sharers.push_back(&owner);
  for (Lane* lane : sharers) {
    // A bare stream gets its event now or never. With no live handle the event must cover the whole
    // device, so that is put off until a batch is full or another stream wants the memory.
    const LiveStream live = stream_of(*lane);
    if (direct) {
      lane->timeline.WaitOnHost(live).IgnoreError();  // on failure the block stays parked
    } else if (batch_is_full || (live && (parks || lane->is_bare()))) {
      lane->timeline.RecordIfPossible(live);
    }
  }
  if (direct) Unpark(nullptr);
  return true;
}

void Pool::Share(Sharers& sharers, Lane& lane) {
  if (std::ranges::find(sharers, &lane) != sharers.end()) return;
  sharers.push_back(&lane);
  ++lane.references;
}

// Tells the lane's timeline that work so far may use the allocation's memory.
bool Pool::NoteFree(Lane& lane, Allocation allocation) {
  if (!allocation.Has(Block::kViewed)) {
    return lane.timeline.NoteFree(allocation.block->range());
  }
  bool batch_is_full = false;
  for (const Block* piece = Views::FirstPiece(allocation.block); piece; piece = piece->next) {
    batch_is_full = lane.timeline.NoteFree(piece->range());
  }
  return batch_is_full;
}

// Makes a freed allocation the lane's to reuse.
void Pool::Recycle(Lane& lane, Allocation allocation) {
  Block* block = allocation.block;
  if (allocation.is_slot()) {
    const std::lock_guard lock(lane.slabs.lock);
    lane.slabs.ReturnSlot(*block->slab, allocation.slot);
  } else if (allocation.Has(Block::kViewed)) {
    for (Block* rest = views_.Close(block); rest != nullptr;) {
      Block* piece = std::exchange(rest, rest->next);
      fit_.Free(lane.heaps[HeapOf(*piece).zone], piece);
    }
  } else if (allocation.Has(Block::kDirect)) {
    chunks_.Release(block);
  } else {
    fit_.Free(lane.heaps[HeapOf(*block).zone], block);
  }
}

bool Pool::HasParkedSlots() const {
  return std::ranges::any_of(parked_, &Allocation::is_slot, &Parked::allocation);
}

// The lane that may have a parked allocation now: its own if possible, else `wanting`, else none.
Lane* Pool::Parked::Heir(Lane* wanting) const {
  Lane& owner = allocation.lane();
  if (AreSafeFor(hazards, allocation.Has(Block::kDirect) ? nullptr : &owner.timeline))
    return &owner;
  const bool can_move = !allocation.is_slot() && !allocation.Has(Block::kDirect);
  return can_move && wanting != nullptr && AreSafeFor(hazards, &wanting->timeline) ? wanting
                                                                                   : nullptr;
}

void Pool::Unpark(Lane* wanting) {
  // Behind a stalled stream the list is long, and nothing that was refused last time has changed.
  UnparkScan scan{wanting, counters_.stream_waits};
  for (const auto& lane : lanes_) scan.progress += lane->timeline.completed();
  const size_t skipped = scan == std::exchange(last_unpark_, scan) ? parked_and_refused_ : 0;

  const auto hand_over = [&](const Parked& parked) {
    const auto& [allocation, hazards] = parked;
    Lane* heir = parked.Heir(wanting);
    if (heir == nullptr) return false;
    // The heir's timeline takes over the hazards. The owner's has its own already.
    const auto inherited = std::span(hazards).subspan(heir == &allocation.lane() ? 1 : 0);
    if (!AreSafeFor(inherited, nullptr)) NoteFree(*heir, allocation);
    --allocation.lane().references;
    Recycle(*heir, allocation);
    return true;
  };
  parked_.erase(
      std::remove_if(parked_.begin() + static_cast<ptrdiff_t>(skipped), parked_.end(), hand_over),
      parked_.end());
  parked_and_refused_ = parked_.size();
}

}  // namespace forebay
