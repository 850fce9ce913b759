// Which GPU a context or a stream belongs to.
#pragma once

#include <array>
#include <atomic>
#include <map>

#include "preload/gpu/door_table.h"

namespace forebay::preload {

class Gpu;

// All but FindQuickly need the owner's lock. An entry is never freed, but drivers reuse handles.
class Routes {
 public:
  // Null if the handle must be looked up with Find.
  Gpu* FindQuickly(Word handle) const {
    const Entry* entry = recent_[IndexOf(handle)].load(std::memory_order_acquire);
    if (entry == nullptr || entry->first != handle) return nullptr;
    return entry->second.load(std::memory_order_acquire);
  }

  Gpu* Find(Word handle) {
    const auto found = entries_.find(handle);
    if (found == entries_.end()) return nullptr;
    recent_[IndexOf(handle)] = &*found;
    return found->second;
  }

  void Set(Word handle, Gpu* gpu) { entries_[handle] = gpu; }

  void Forget(const Gpu& gpu) {
    for (auto& [handle, route] : entries_) {
      if (route == &gpu) route = nullptr;
    }
  }

 private:
  using Entries = std::map<Word, std::atomic<Gpu*>>;
  using Entry = Entries::value_type;

  static constexpr int kIndexBits = 8;
  static size_t IndexOf(Word handle) {
    return (handle * 0x9e37'79b9'7f4a'7c15) >> (64 - kIndexBits);
  }

  std::array<std::atomic<const Entry*>, 1 << kIndexBits> recent_{};
  Entries entries_;
};

}  // namespace forebay::preload
