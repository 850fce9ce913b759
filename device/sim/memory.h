// The simulated device's memory: its accounts, its prices and the driver's rules.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "device/device.h"
#include "device/sim/address_space.h"
#include "device/sim/common.h"
#include "device/sim/range_map.h"

namespace forebay::sim {

// Of a plain allocation.
enum class Kind : uint8_t { kDevice, kPinned, kManaged };

// The calls are those of Device and VirtualMemory. One that fails changes nothing. Those that can
// give memory back to the device return its physical range, or an empty one if it is still held.
class DeviceMemory {
 public:
  using Handle = VirtualMemory::Handle;

  DeviceMemory(size_t capacity, std::unique_ptr<AddressSpace> addresses);
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  ~DeviceMemory();

  absl::StatusOr<Address> Allocate(size_t bytes, Kind kind);
  absl::Status CheckIsAllocation(Range range, Kind kind) const;
  // Takes what passed that check.
  Range Free(Range allocation);

  absl::StatusOr<Address> Reserve(size_t bytes);
  absl::Status Unreserve(Range range);
  absl::StatusOr<Handle> Create(size_t bytes);
  absl::StatusOr<Range> Release(Handle handle);
  absl::Status Map(Range range, Handle handle);
  absl::Status SetAccess(Range range);
  absl::StatusOr<Range> Unmap(Range range);

  // Peers go by the id of their port.
  void Admit(uint64_t peer) { admitted_.insert(peer); }
  absl::Status Grant(Range range, uint64_t peer);
  bool OpenTo(uint64_t peer, Range range) const;

  // Empty, unless the range lies in one allocation or wholly in accessible mappings.
  Extents Resolve(Range range) const;
  bool Accessible(Range range) const { return range.size() == 0 || !Resolve(range).empty(); }
  bool HostVisible(Range range) const;

  bool real_bytes() const { return addresses_->real_bytes(); }
  size_t capacity() const { return capacity_; }
  size_t held(Kind kind = Kind::kDevice) const;
  size_t peak_held() const { return peak_held_; }
  uint64_t list_price_us() const { return list_price_us_; }

  size_t allocations() const { return allocations_.size(); }
  size_t reservations() const { return reservations_.size(); }
  size_t reserved_address_bytes() const;
  size_t handles() const { return blocks_.size(); }
  size_t mappings() const { return mappings_.size(); }

 private:
  struct Allocation {
    Range range;  // as requested
    Range pages;  // the addresses set aside for it
    Address physical = 0;
    Kind kind = Kind::kDevice;
  };

  struct Account {
    size_t paged = 0;
    size_t packed = 0;  // small allocations, which share pages without waste
  };

  // The memory of one handle. It lasts while it is mapped, even once released.
  struct Block {
    size_t bytes = 0;
    size_t offset = 0;  // for AddressSpace
    Range physical;     // empty until the first mapping
    size_t mappings = 0;
    bool released = false;
  };

  using Mappings = absl::InlinedVector<const RangeMap<Handle>::Piece*, 8>;

  static Account FootprintOf(size_t allocation_bytes, Kind kind);
  absl::Status CheckRoom(Kind kind, Account more) const;
  void Hold(Kind kind, Account more);
  void LetGo(Kind kind, Account less);
  // The one that `range` lies in, or null.
  const Allocation* FindAllocation(Range range) const;
  absl::StatusOr<Mappings> FindWholeMappings(Range range) const;
  absl::StatusOr<Block*> FindBlock(Handle handle);
  Range Place(Range first_mapping);
  Range PlaceApart(size_t bytes);
  Range FreeIfUnused(Handle handle);

  size_t capacity_;
  std::unique_ptr<AddressSpace> addresses_;
  std::array<Account, 3> accounts_;  // by kind
  size_t peak_held_ = 0;
  uint64_t list_price_us_ = 0;

  std::map<Address, Allocation> allocations_;
  std::map<Address, Address> reservations_;  // begin to end
  absl::flat_hash_map<Handle, Block> blocks_;
  RangeMap<Handle> mappings_;
  RangeMap<Address> accessible_;  // physical minus virtual address, joined across mappings
  RangeMap<Handle> placed_;       // by physical address
  std::set<uint64_t> admitted_;
  std::map<uint64_t, RangeMap<bool>> granted_;  // by peer, joined across mappings
  size_t next_offset_ = 0;
  Address next_apart_ = Address{1} << 56;  // above every virtual address
};

}  // namespace forebay::sim
