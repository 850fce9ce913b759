// A simulated device's memory, as one of the process's: work on other devices may reach it.
//
// One lock covers all the ports. It is taken last, and held to change a memory or to look at
// another device's. So no device ever needs another's lock, and one that is destroyed is just gone.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "device/sim/checker.h"
#include "device/sim/common.h"
#include "device/sim/memory.h"

namespace forebay::sim {

// Calls other than id() need the lock of the device that owns the port.
class Port {
 public:
  // Work that another device queued on this one's memory.
  struct Visit {
    Range range;
    Mark mark;
    Checker::Work work;
  };

  class Editor {
   public:
    explicit Editor(DeviceMemory& memory);
    DeviceMemory* operator->() const { return &memory_; }

   private:
    std::lock_guard<std::mutex> lock_;
    DeviceMemory& memory_;
  };

  Port(size_t capacity, std::unique_ptr<AddressSpace> addresses);
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  uint64_t id() const { return id_; }
  const DeviceMemory& memory() const { return memory_; }
  Editor Edit() { return Editor(memory_); }

  // Whether this device's work may use it, on whichever device it is.
  bool Reaches(const Operand& operand) const;
  // Tells the other device that holds the operand of work on it. False if there is none in reach.
  bool Announce(const Operand& operand, const Mark& mark, Checker::Work work) const;
  // Does nothing unless all the operands are in reach and have real bytes, which stay meanwhile.
  void WithBytes(const Operands& operands, const std::function<void()>& move) const;

  bool visited() const { return visited_.load(std::memory_order_relaxed); }
  std::vector<Visit> TakeVisits();

 private:
  // Needs the ports' lock.
  Port* FindHolder(const Operand& operand) const;

  const uint64_t id_ = NextSerial();
  DeviceMemory memory_;
  std::vector<Visit> visits_;
  std::atomic<bool> visited_{false};
};

}  // namespace forebay::sim
