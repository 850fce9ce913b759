// What debug mode needs of a pool, beyond allocating and freeing.
#include <mutex>

#include "allocator/pool/pool.h"

namespace forebay {

bool Pool::AwaitUsers(Address address, LiveStream stream) {
  const std::lock_guard lock(lock_);
  ReviewCaptures();
  if (captures_.AnyActive() || asleep_ || holds_.is_graph_pool() || holds_.checkpoints > 0 ||
      leases_.contains(address)) {
    return false;
  }
  Lane* named = stream ? lanes_.Find(*stream).value_or(nullptr) : nullptr;
  if (stream && named == nullptr) return false;
  const auto shared = sharers_.find(address);
  Sharers users = shared != sharers_.end() ? shared->second : Sharers();
  users.push_back(&LaneOf(AddressMap::Find(address)));
  if (named != nullptr) users.push_back(named);
  return std::ranges::all_of(users, [&](Lane* lane) {
    if (lane->timeline.branch() != nullptr) return false;
    lane->timeline.NoteUse();
    return lane->timeline.WaitOnHost(lane == named ? stream : lane->live_stream()).ok();
  });
}

absl::Status Pool::AwaitDevices() {
  const std::lock_guard lock(lock_);
  FOREBAY_RETURN_IF_ERROR(RequireAwake());
  return lanes_.SynchronizeDevices();
}

absl::StatusOr<Range> Pool::AllocateUncached(Shape shape) {
  const std::lock_guard lock(lock_);
  FOREBAY_ASSIGN_OR_RETURN(Range memory, driver_.Allocate(shape.size));
  if (memory.begin % shape.alignment != 0) {
    driver_.Free(memory);
    FOREBAY_ASSIGN_OR_RETURN(memory, driver_.Allocate(shape.size + shape.alignment));
  }
  const Usage usage{memory.size(), memory.size()};
  Fund(usage);
  high_water_.Spend(usage);
  uncached_bytes_ += memory.size();
  return memory;
}

void Pool::FreeUncached(Range memory) {
  const std::lock_guard lock(lock_);
  uncached_bytes_ -= memory.size();
  high_water_.Refund({memory.size(), memory.size()});
  driver_.Free(memory);
}

}  // namespace forebay
