// The one loop through which every allocator sees a trace.
//
// The pools of CUB, RMM, BFC and Paddle cannot be told that a second stream uses a block. A careful
// program would hold such a block until that stream's work is done, so the player delays its free
// by kLag rows, or until the trace synchronises. If the allocator runs out meanwhile, the player
// waits for the device, counts a host wait, and tries again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "bench/harness/subject.h"
#include "tools/trace/trace.h"

namespace forebay::bench {

class Player {
 public:
  Player(Subject& subject, const Trace& trace);

  // Plays rows [begin, end). False if the allocator runs out of memory.
  bool Play(size_t begin, size_t end);

  // Plays all of the trace and frees what it leaves, ready for another pass.
  void PlayPass();

  // Times the player waited for the device, to hand delayed frees to an allocator that had run out.
  uint64_t host_waits() const { return host_waits_; }

 private:
  struct Buffer {
    void* pointer = nullptr;
    size_t bytes = 0;
    StreamHandle stream = nullptr;
    bool delay_free = false;  // another stream uses it, and the allocator cannot be told
  };

  struct DelayedFree {
    Buffer buffer;
    size_t due_row;
  };

  void* AllocateAmidDelayedFrees(size_t row, size_t bytes, StreamHandle stream);
  void Free(size_t row, Buffer& buffer);
  void FreeDelayed(size_t row);
  void Synchronize();

  Subject& subject_;
  const Trace& trace_;
  std::vector<StreamHandle> streams_;
  std::vector<Buffer> buffers_;  // by slot
  std::deque<DelayedFree> delayed_;
  uint64_t host_waits_ = 0;
};

}  // namespace forebay::bench
