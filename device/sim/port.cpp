#include "device/sim/port.h"

#include <algorithm>
#include <utility>

namespace forebay::sim {
namespace {

struct Fabric {
  // Never destroyed: a device may outlive static destructors.
  static Fabric& Get() {
    static auto* const fabric = new Fabric;
    return *fabric;
  }

  std::mutex mutex;
  std::vector<Port*> ports;
};

}  // namespace

Port::Editor::Editor(DeviceMemory& memory) : lock_(Fabric::Get().mutex), memory_(memory) {}

Port::Port(size_t capacity, std::unique_ptr<AddressSpace> addresses)
    : memory_(capacity, std::move(addresses)) {
  const std::lock_guard lock(Fabric::Get().mutex);
  Fabric::Get().ports.push_back(this);
}

Port::~Port() {
  const std::lock_guard lock(Fabric::Get().mutex);
  std::erase(Fabric::Get().ports, this);
}

bool Port::Reaches(const Operand& operand) const {
  if (memory_.Accessible(operand.range)) return true;
  const std::lock_guard lock(Fabric::Get().mutex);
  return FindHolder(operand) != nullptr;
}

bool Port::Announce(const Operand& operand, const Mark& mark, Checker::Work work) const {
  const std::lock_guard lock(Fabric::Get().mutex);
  Port* const holder = FindHolder(operand);
  if (!holder) return false;
  auto& visits = holder->visits_;
  // The holder may never call in to take them.
  if (visits.size() == visits.capacity()) {
    std::erase_if(visits, [](const Visit& visit) { return visit.mark.Observed(); });
  }
  visits.push_back({operand.range, mark, work});
  holder->visited_.store(true, std::memory_order_relaxed);
  return true;
}

void Port::WithBytes(const Operands& operands, const std::function<void()>& move) const {
  std::unique_lock lock(Fabric::Get().mutex, std::defer_lock);
  for (const Operand& operand : operands) {
    const Port* holder = this;
    if (!memory_.Accessible(operand.range)) {
      if (!lock) lock.lock();
      holder = FindHolder(operand);
    }
    if (!holder || !holder->memory_.real_bytes()) return;
  }
  move();
}

std::vector<Port::Visit> Port::TakeVisits() {
  const std::lock_guard lock(Fabric::Get().mutex);
  visited_.store(false, std::memory_order_relaxed);
  return std::exchange(visits_, {});
}

Port* Port::FindHolder(const Operand& operand) const {
  const auto& ports = Fabric::Get().ports;
  const auto found = std::ranges::find_if(ports, [&](const Port* port) {
    return port->id_ == operand.named_peer ? port->memory_.Accessible(operand.range)
                                           : port->memory_.OpenTo(id_, operand.range);
  });
  return found == ports.end() ? nullptr : *found;
}

}  // namespace forebay::sim
