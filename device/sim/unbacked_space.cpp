#include "device/sim/unbacked_space.h"

#include <iterator>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace forebay::sim {
namespace {

constexpr Range kUnbacked = {Address{1} << 48, Address{1} << 50};

// Best fit. The choice depends only on what is taken, so a rerun gets the same addresses.
class Supply {
 public:
  // Never destroyed: a device may outlive static destructors.
  static Supply& Get() {
    static auto* const supply = new Supply;
    return *supply;
  }

  absl::StatusOr<Range> Take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      return Error(FOREBAY_OUT_OF_MEMORY, "no range of %d addresses is left", bytes);
    }
    const Range hole = RemoveHole(by_address_.find(fit->second));
    // From the top, as mmap does, so that nobody comes to rely on rising addresses.
    if (hole.size() > bytes) AddHole({hole.begin, hole.end - bytes});
    return Range{hole.end - bytes, hole.end};
  }

  void Return(Range range) {
    const std::lock_guard lock(mutex_);
    if (const auto above = by_address_.find(range.end); above != by_address_.end()) {
      range.end = RemoveHole(above).end;
    }
    if (const auto next = by_address_.lower_bound(range.begin);
        next != by_address_.begin() && std::prev(next)->second == range.begin) {
      range.begin = RemoveHole(std::prev(next)).begin;
    }
    AddHole(range);
  }

 private:
  using Holes = std::map<Address, Address>;  // begin to end

  Supply() { AddHole(kUnbacked); }

  void AddHole(Range hole) {
    by_address_.emplace(hole.begin, hole.end);
    by_size_.emplace(hole.size(), hole.begin);
  }

  Range RemoveHole(Holes::iterator it) {
    const Range hole = {it->first, it->second};
    by_address_.erase(it);
    by_size_.erase({hole.size(), hole.begin});
    return hole;
  }

  std::mutex mutex_;
  Holes by_address_;
  std::set<std::pair<size_t, Address>> by_size_;
};

class UnbackedAddressSpace final : public emulation::AddressSpace {
 public:
  absl::StatusOr<Range> Reserve(size_t bytes) override { return Supply::Get().Take(bytes); }
  void Unreserve(Range range) override { Supply::Get().Return(range); }
};

}  // namespace

std::unique_ptr<emulation::AddressSpace> MakeUnbackedAddressSpace() {
  return std::make_unique<UnbackedAddressSpace>();
}

}  // namespace forebay::sim
