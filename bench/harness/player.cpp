#include "bench/harness/player.h"

namespace forebay::bench {

Player::Player(Subject& subject, const Trace& trace)
    : subject_(subject), trace_(trace), streams_(trace.streams), buffers_(trace.slots) {
  for (StreamHandle& stream : streams_) stream = subject.CreateStream();
}

inline void Player::Free(size_t row, Buffer& buffer) {
  if (buffer.delay_free) [[unlikely]] {
    delayed_.push_back({buffer, row + kLag});
  } else {
    subject_.Free(buffer.pointer, buffer.bytes, buffer.stream);
  }
  buffer.pointer = nullptr;
}

bool Player::Play(size_t begin, size_t end) {
  // Locals, so that the calls do not force the compiler to load these again.
  Subject& subject = subject_;
  const TraceEvent* events = trace_.events.data();
  for (size_t row = begin; row < end; ++row) {
    const TraceEvent& event = events[row];
    subject.Tick();
    if (event.op == TraceOp::kAlloc) {
      StreamHandle stream = streams_[event.stream];
      void* pointer = delayed_.empty() ? subject.Allocate(event.bytes, stream)
                                       : AllocateAmidDelayedFrees(row, event.bytes, stream);
      if (!pointer) return false;
      buffers_[event.slot] = {pointer, event.bytes, stream};
    } else if (event.op == TraceOp::kFree) {
      Free(row, buffers_[event.slot]);
    } else if (event.op == TraceOp::kUse) {
      Buffer& buffer = buffers_[event.slot];
      StreamHandle user = streams_[event.stream];
      if (user != buffer.stream) buffer.delay_free = !subject.RecordStream(buffer.pointer, user);
    } else if (event.op == TraceOp::kSync) {
      Synchronize();
    }
  }
  return true;
}

void Player::PlayPass() {
  const size_t rows = trace_.events.size();
  if (!Play(0, rows)) Fail("out of memory");
  for (Buffer& buffer : buffers_) {
    if (buffer.pointer) Free(rows, buffer);
  }
  Synchronize();
}

void* Player::AllocateAmidDelayedFrees(size_t row, size_t bytes, StreamHandle stream) {
  FreeDelayed(row);
  void* pointer = subject_.Allocate(bytes, stream);
  if (pointer || delayed_.empty()) return pointer;
  ++host_waits_;
  Synchronize();
  return subject_.Allocate(bytes, stream);
}

void Player::FreeDelayed(size_t row) {
  while (!delayed_.empty() && delayed_.front().due_row <= row) {
    const Buffer& buffer = delayed_.front().buffer;
    subject_.Free(buffer.pointer, buffer.bytes, buffer.stream);
    delayed_.pop_front();
  }
}

void Player::Synchronize() {
  subject_.Synchronize();
  FreeDelayed(SIZE_MAX);
}

}  // namespace forebay::bench
