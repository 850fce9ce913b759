// Which of a pool's blocks were live at some moment, and the way back there.
//
// PyTorch's graph trees record several graphs from one starting point, and each must find the pool
// as the graphs before it will have left it. A checkpoint holds the pool's memory in place, views
// included, so every address in it can be claimed again.
#pragma once

#include <tuple>
#include <vector>

#include "allocator/pool/pool.h"

namespace forebay {

class Pool::Checkpoint {
 public:
  struct Change {
    Address address;
    size_t bytes;
    bool live;
  };

  // The pool must outlive it.
  explicit Checkpoint(Pool& pool);
  Checkpoint(const Checkpoint&) = delete;
  Checkpoint& operator=(const Checkpoint&) = delete;
  ~Checkpoint();

  // Frees first, then claims. If it fails, nothing has changed.
  absl::StatusOr<std::vector<Change>> Restore();

 private:
  // One live allocation.
  struct Entry {
    Address address = 0;
    size_t requested = 0;
    Tag tag = 0;
    Lane* lane = nullptr;
    Range block;  // for a slot, its slab's
    uint8_t flags = 0;
    size_t slot_size = 0;  // 0 for a whole block
    size_t size_class = 0;

    auto key() const {
      return std::tuple(address, requested, tag, ToAddress(lane), block.begin, block.end,
                        slot_size);
    }
  };
  using Entries = std::vector<Entry>;  // highest address first

  Entries ListLive() const;
  static Entries Without(const Entries& entries, const Entries& others);
  void Settle();
  void Claim(const Entries& entries);
  void ClaimSlot(const Entry& entry, Runs runs);
  Block* Carve(const Entry& entry, Runs runs);
  Block* Unpark(Address address);

  Pool& pool_;
  Entries entries_;
};

}  // namespace forebay
