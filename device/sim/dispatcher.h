// The program's work on its way to a stream: each piece is checked against the memory that it may
// reach, told to the checker of the device that holds that memory, and queued or captured.
#pragma once

#include <functional>

#include "device/sim/checker.h"
#include "device/sim/port.h"
#include "device/sim/streams.h"

namespace forebay::sim {

// The calls are those of SimDevice, and need its lock.
class Dispatcher {
 public:
  Dispatcher(Port& port, Streams& streams, Checker& checker, Violations& violations)
      : port_(port), streams_(streams), checker_(checker), violations_(violations) {}

  absl::Status Launch(Stream stream);
  absl::Status AcquireBuffer(Range buffer, Stream stream);
  absl::Status UseBuffer(Address buffer, Stream stream);
  absl::Status ReleaseBuffer(Address buffer);
  absl::Status SuspendBuffer(Address buffer);
  absl::Status ResumeBuffer(Address buffer, Stream stream);

  absl::Status Enqueue(Stream stream, const Operands& operands, std::function<void()> effect);
  // A copy or a fill. It moves bytes only if its operands are still there when it runs.
  absl::Status Transfer(Stream stream, const Operands& operands, std::function<void()> move_bytes);
  absl::Status LaunchGraph(Graphs::Graph graph, Stream stream);

  // Tells the checker of the work that peers have queued on this device's memory.
  void NoteVisits();

 private:
  Checker::Place PlaceOf(Range buffer) const;
  // False if the operand is out of reach.
  bool Touch(const Operand& operand, const Mark& mark, Checker::Work work);
  void Check(const Capture& graph, const Mark& launch);

  Port& port_;
  Streams& streams_;
  Checker& checker_;
  Violations& violations_;
};

}  // namespace forebay::sim
