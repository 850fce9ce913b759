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

  const bool batch_is_full = NoteFree(owner, *allocation);
  Hazards hazards{owner.timeline.NoteUse()};
  for (Lane* sharer : sharers) hazards.push_back(sharer->timeline.NoteUse());
  const uint8_t flags = allocation->block->flags;
  if ((flags & Block::kViewed) != 0) views_.NoteHazards(allocation->block, hazards);

  // A bare stream gets its event now or never. With no live handle the event must cover the whole
  // device, so that is left until another stream wants the memory.
  const auto handle_of = [&](Lane& lane) { return &lane == named ? stream : lane.live_stream(); };
  if (sharers.empty() && (flags & Block::kDirect) == 0) {
    Recycle(owner, *allocation);
    if (batch_is_full || (owner.is_bare() && named != nullptr)) {
      owner.timeline.RecordIfPossible(handle_of(owner));
    }
    return true;
  }
  Share(sharers, owner);
  for (Lane* lane : sharers) {
    if ((flags & Block::kDirect) != 0) {
      lane->timeline.WaitOnHost(handle_of(*lane)).IgnoreError();  // on failure it stays parked
    } else if (handle_of(*lane) || batch_is_full) {
      lane->timeline.RecordIfPossible(handle_of(*lane));
    }
    if (lane != &owner) --lane->references;
  }
  parked_.push_back({*allocation, std::move(hazards)});
  if ((flags & Block::kDirect) != 0) Unpark(nullptr);
  return true;
}

void Pool::Share(Sharers& sharers, Lane& lane) {
  if (std::ranges::find(sharers, &lane) != sharers.end()) return;
  sharers.push_back(&lane);
  ++lane.references;
}

// Tells the lane's timeline that work so far may use the allocation's memory.
bool Pool::NoteFree(Lane& lane, Allocation allocation) {
  if ((allocation.block->flags & Block::kViewed) == 0) {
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
  } else if ((block->flags & Block::kViewed) != 0) {
    for (Block* rest = views_.Close(block); rest != nullptr;) {
      Block* piece = std::exchange(rest, rest->next);
      fit_.Free(lane.heaps[HeapOf(*piece).zone], piece);
    }
  } else if ((block->flags & Block::kDirect) != 0) {
    chunks_.Release(block);
  } else {
    fit_.Free(lane.heaps[HeapOf(*block).zone], block);
  }
}

// Hands each parked allocation to its own lane or to `wanting`, if it is safe there.
void Pool::Unpark(Lane* wanting) {
  std::erase_if(parked_, [&](const Parked& parked) {
    const auto& [allocation, hazards] = parked;
    Lane& owner = allocation.lane();
    Lane* heir = &owner;
    if (!AreSafeFor(hazards, nullptr)) {
      if ((allocation.block->flags & Block::kDirect) != 0) return false;
      if (!AreSafeFor(hazards, &owner.timeline)) heir = allocation.is_slot() ? nullptr : wanting;
      if (heir == nullptr || !AreSafeFor(hazards, &heir->timeline)) return false;
      // The heir's timeline takes over the hazards, unless it has them all already.
      if (heir != &owner || !AreSafeFor(std::span(hazards).subspan(1), nullptr)) {
        NoteFree(*heir, allocation);
      }
    }
    Recycle(*heir, allocation);
    --owner.references;
    return true;
  });
}

}  // namespace forebay
