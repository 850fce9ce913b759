// Which blocks of a graph's pool were live, for torch.compile's graph trees.
//
// A new branch of a tree restores a checkpoint, which waits for the GPU. That fails while another
// pool's graph lives whose capture freed or recorded one of the tree's tensors.
#pragma once

#include <utility>
#include <vector>

#include "live_blocks.h"

namespace forebay::shim {

class Checkpoint final : public caching::AllocatorState {
 public:
  Checkpoint(DeviceIndex device, MempoolId_t id, forebay_pool* pool, LiveBlocks& live_blocks)
      : device_(device), id_(id), blocks_(live_blocks.List(device, id)) {
    Check(forebay_checkpoint_create(pool, &saved_));
  }
  Checkpoint(const Checkpoint&) = delete;
  Checkpoint& operator=(const Checkpoint&) = delete;
  ~Checkpoint() override { forebay_checkpoint_destroy(saved_); }

  // PyTorch expects to hear that every block was freed and every saved one allocated, even a block
  // that is both.
  caching::CheckpointDelta Restore(LiveBlocks& live_blocks, c10::DeleterFnPtr deleter) const {
    Check(forebay_checkpoint_restore(saved_, nullptr, nullptr));
    caching::CheckpointDelta delta;
    for (const Block& block : live_blocks.List(device_, id_)) {
      delta.ptrs_freed.push_back(live_blocks.Remove(block.address).address);
    }
    for (const Block& block : blocks_) {
      live_blocks.Add(block);
      delta.dataptrs_allocd.emplace_back(block.address, block.address, deleter,
                                         c10::Device(c10::kCUDA, device_));
    }
    return delta;
  }

 private:
  const DeviceIndex device_;
  const MempoolId_t id_;
  const std::vector<Block> blocks_;
  forebay_checkpoint* saved_ = nullptr;
};

}  // namespace forebay::shim
