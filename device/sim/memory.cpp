#include "device/sim/memory.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace forebay::sim {
namespace {

// Microseconds per handle, whatever its size: the vAttention paper's figures for an A100.
constexpr uint64_t kCreatePrice = 29;
constexpr uint64_t kMapPrice = 2;
constexpr uint64_t kSetAccessPrice = 38;
constexpr uint64_t kUnmapPrice = 34;
constexpr uint64_t kReleasePrice = 23;

constexpr size_t kLargestPacked = kMiB;
constexpr size_t kPackingUnit = 512;
constexpr size_t kHostPage = 4 * kKiB;

absl::Status CheckGranular(size_t bytes) {
  if (bytes > 0 && bytes % kGranularity == 0) return absl::OkStatus();
  return Forbidden("%d bytes is not a positive multiple of the granularity, %d", bytes,
                   kGranularity);
}

// The entry with the highest key that is not above `address`, or null.
template <class Value>
const std::pair<const Address, Value>* AtOrBelow(const std::map<Address, Value>& map,
                                                 Address address) {
  const auto above = map.upper_bound(address);
  return above == map.begin() ? nullptr : &*std::prev(above);
}

}  // namespace

DeviceMemory::DeviceMemory(size_t capacity, std::unique_ptr<AddressSpace> addresses)
    : capacity_(capacity), addresses_(std::move(addresses)) {}

DeviceMemory::~DeviceMemory() {
  for (const auto& [begin, allocation] : allocations_) addresses_->Unreserve(allocation.pages);
  for (const auto& [begin, end] : reservations_) addresses_->Unreserve({begin, end});
}

absl::StatusOr<Address> DeviceMemory::Allocate(size_t bytes, Kind kind) {
  if (bytes == 0) return Forbidden("the size is 0");
  if (bytes > capacity_) return CheckRoom(kind, {bytes, 0});  // before rounding can overflow
  const Account footprint = FootprintOf(bytes, kind);
  FOREBAY_RETURN_IF_ERROR(CheckRoom(kind, footprint));
  // The other kinds promise only a host page's alignment, so they get no more.
  const size_t lead = kind == Kind::kDevice ? 0 : kHostPage;
  FOREBAY_ASSIGN_OR_RETURN(const Range pages,
                           addresses_->Reserve(RoundUp(lead + bytes, kGranularity)));
  if (absl::Status status = addresses_->AllowAccess(pages); !status.ok()) {
    addresses_->Unreserve(pages);
    return status;
  }
  Hold(kind, footprint);
  const Address begin = pages.begin + lead;
  allocations_[begin] = {{begin, begin + bytes}, pages, PlaceApart(bytes).begin, kind};
  return begin;
}

absl::Status DeviceMemory::CheckIsAllocation(Range range, Kind kind) const {
  const Allocation* found = FindAllocation(range);
  if (!found || found->range != range) {
    return Forbidden("%s is not a whole allocation", Describe(range));
  }
  if (found->kind != kind) return Forbidden("%s is memory of another kind", Describe(range));
  return absl::OkStatus();
}

Range DeviceMemory::Free(Range allocation) {
  const Allocation freed = allocations_.extract(allocation.begin).mapped();
  LetGo(freed.kind, FootprintOf(allocation.size(), freed.kind));
  addresses_->Unreserve(freed.pages);
  return {freed.physical, freed.physical + allocation.size()};
}

absl::StatusOr<Address> DeviceMemory::Reserve(size_t bytes) {
  FOREBAY_RETURN_IF_ERROR(CheckGranular(bytes));
  FOREBAY_ASSIGN_OR_RETURN(const Range range, addresses_->Reserve(bytes));
  reservations_[range.begin] = range.end;
  return range.begin;
}

absl::Status DeviceMemory::Unreserve(Range range) {
  const auto found = reservations_.find(range.begin);
  if (found == reservations_.end() || found->second != range.end) {
    return Forbidden("%s is not a whole reservation", Describe(range));
  }
  if (const auto* mapping = mappings_.Find(range)) {
    return Forbidden("%s is still mapped", Describe(mapping->range));
  }
  reservations_.erase(found);
  addresses_->Unreserve(range);
  return absl::OkStatus();
}

absl::StatusOr<DeviceMemory::Handle> DeviceMemory::Create(size_t bytes) {
  FOREBAY_RETURN_IF_ERROR(CheckGranular(bytes));
  FOREBAY_RETURN_IF_ERROR(CheckRoom(Kind::kDevice, {bytes, 0}));
  Hold(Kind::kDevice, {bytes, 0});
  const Handle handle{NextSerial()};
  Block& block = blocks_[handle];
  block.bytes = bytes;
  block.offset = std::exchange(next_offset_, next_offset_ + bytes);
  list_price_us_ += kCreatePrice;
  return handle;
}

absl::StatusOr<Range> DeviceMemory::Release(Handle handle) {
  FOREBAY_ASSIGN_OR_RETURN(Block* const block, FindBlock(handle));
  block->released = true;
  list_price_us_ += kReleasePrice;
  return FreeIfUnused(handle);
}

absl::Status DeviceMemory::Map(Range range, Handle handle) {
  FOREBAY_ASSIGN_OR_RETURN(Block* const block, FindBlock(handle));
  if (range.size() != block->bytes) {
    return Forbidden("a handle of %d bytes maps whole, not at %s", block->bytes, Describe(range));
  }
  if (range.begin % kGranularity != 0) {
    return Forbidden("%s is not aligned to the granularity", Describe(range));
  }
  const auto* reservation = AtOrBelow(reservations_, range.begin);
  if (!reservation || range.end > reservation->second || range.end < range.begin) {
    return Forbidden("%s is not inside one reservation", Describe(range));
  }
  if (const auto* mapping = mappings_.Find(range)) {
    return Forbidden("%s is already mapped", Describe(mapping->range));
  }
  FOREBAY_RETURN_IF_ERROR(addresses_->Map(range, block->offset));
  if (block->physical.size() == 0) {
    block->physical = Place(range);
    placed_.Assign(block->physical, handle);
  }
  ++block->mappings;
  mappings_.Assign(range, handle);
  list_price_us_ += kMapPrice;
  return absl::OkStatus();
}

absl::Status DeviceMemory::SetAccess(Range range) {
  FOREBAY_ASSIGN_OR_RETURN(const Mappings covered, FindWholeMappings(range));
  FOREBAY_RETURN_IF_ERROR(addresses_->AllowAccess(range));
  for (const auto* mapping : covered) {
    const Address physical = blocks_.at(mapping->value).physical.begin;
    accessible_.Join(mapping->range, physical - mapping->range.begin);
    list_price_us_ += kSetAccessPrice;
  }
  return absl::OkStatus();
}

absl::StatusOr<Range> DeviceMemory::Unmap(Range range) {
  const auto* mapping = mappings_.At(range.begin);
  if (!mapping || mapping->range != range) {
    return Forbidden("%s is not exactly one mapping", Describe(range));
  }
  FOREBAY_RETURN_IF_ERROR(addresses_->Unmap(range));
  const Handle handle = mapping->value;
  mappings_.Erase(range);
  accessible_.Erase(range);
  for (auto& [peer, granted] : granted_) granted.Erase(range);
  --blocks_.at(handle).mappings;
  list_price_us_ += kUnmapPrice;
  return FreeIfUnused(handle);
}

absl::Status DeviceMemory::Grant(Range range, uint64_t peer) {
  FOREBAY_ASSIGN_OR_RETURN(const Mappings covered, FindWholeMappings(range));
  FOREBAY_RETURN_IF_ERROR(addresses_->AllowAccess(range));
  granted_[peer].Join(range, true);
  list_price_us_ += covered.size() * kSetAccessPrice;
  return absl::OkStatus();
}

bool DeviceMemory::OpenTo(uint64_t peer, Range range) const {
  if (FindAllocation(range)) return HostVisible(range) || admitted_.contains(peer);
  const auto granted = granted_.find(peer);
  const auto* run = granted == granted_.end() ? nullptr : granted->second.At(range.begin);
  return run && range.begin < range.end && range.end <= run->range.end;
}

Extents DeviceMemory::Resolve(Range range) const {
  Extents extents;
  if (range.end <= range.begin) return extents;
  if (const Allocation* allocation = FindAllocation(range)) {
    const Address physical = allocation->physical + (range.begin - allocation->range.begin);
    extents.push_back({physical, physical + range.size()});
    return extents;
  }
  while (const auto* run = accessible_.At(range.begin)) {
    const Address end = std::min(range.end, run->range.end);
    extents.push_back({range.begin + run->value, end + run->value});
    if (end == range.end) return extents;
    range.begin = end;
  }
  extents.clear();
  return extents;
}

bool DeviceMemory::HostVisible(Range range) const {
  const Allocation* allocation = FindAllocation(range);
  return allocation && (allocation->kind == Kind::kPinned || allocation->kind == Kind::kManaged);
}

size_t DeviceMemory::held(Kind kind) const {
  const Account& account = accounts_[static_cast<size_t>(kind)];
  return account.paged + RoundUp(account.packed, kGranularity);
}

size_t DeviceMemory::reserved_address_bytes() const {
  size_t bytes = 0;
  for (const auto& [begin, end] : reservations_) bytes += end - begin;
  return bytes;
}

DeviceMemory::Account DeviceMemory::FootprintOf(size_t allocation_bytes, Kind kind) {
  if (kind != Kind::kDevice) return {RoundUp(allocation_bytes, kHostPage), 0};
  if (allocation_bytes <= kLargestPacked) return {0, RoundUp(allocation_bytes, kPackingUnit)};
  return {RoundUp(allocation_bytes, kGranularity), 0};
}

absl::Status DeviceMemory::CheckRoom(Kind kind, Account more) const {
  const Account& account = accounts_[static_cast<size_t>(kind)];
  const size_t with_packed = account.paged + RoundUp(account.packed + more.packed, kGranularity);
  if (with_packed <= capacity_ && more.paged <= capacity_ - with_packed) return absl::OkStatus();
  return Error(FOREBAY_OUT_OF_MEMORY, "out of memory: %d bytes needed, %d of %d free",
               more.paged + more.packed, capacity_ - held(kind), capacity_);
}

void DeviceMemory::Hold(Kind kind, Account more) {
  Account& account = accounts_[static_cast<size_t>(kind)];
  account.paged += more.paged;
  account.packed += more.packed;
  peak_held_ = std::max(peak_held_, held());
}

void DeviceMemory::LetGo(Kind kind, Account less) {
  Account& account = accounts_[static_cast<size_t>(kind)];
  account.paged -= less.paged;
  account.packed -= less.packed;
}

const DeviceMemory::Allocation* DeviceMemory::FindAllocation(Range range) const {
  const auto* below = AtOrBelow(allocations_, range.begin);
  const bool inside = below && range.begin < range.end && range.end <= below->second.range.end;
  return inside ? &below->second : nullptr;
}

absl::StatusOr<DeviceMemory::Mappings> DeviceMemory::FindWholeMappings(Range range) const {
  Mappings covered;
  Address next = range.begin;
  do {
    const auto* mapping = mappings_.At(next);
    if (!mapping || mapping->range.begin != next || mapping->range.end > range.end) {
      return Forbidden("%s is not a run of whole mappings", Describe(range));
    }
    covered.push_back(mapping);
    next = mapping->range.end;
  } while (next < range.end);
  return covered;
}

absl::StatusOr<DeviceMemory::Block*> DeviceMemory::FindBlock(Handle handle) {
  const auto found = blocks_.find(handle);
  if (found != blocks_.end() && !found->second.released) return &found->second;
  return Forbidden("handle %d was released or never created", static_cast<uint64_t>(handle));
}

// Physical addresses are only names, so a block takes those of its first mapping if they are
// vacant. Neighbouring handles then form one extent, and a buffer of gigabytes is cheap to check.
Range DeviceMemory::Place(Range first_mapping) {
  return placed_.Find(first_mapping) ? PlaceApart(first_mapping.size()) : first_mapping;
}

Range DeviceMemory::PlaceApart(size_t bytes) {
  next_apart_ += bytes;
  return {next_apart_ - bytes, next_apart_};
}

Range DeviceMemory::FreeIfUnused(Handle handle) {
  const Block block = blocks_.at(handle);
  if (!block.released || block.mappings > 0) return {};
  blocks_.erase(handle);
  placed_.Erase(block.physical);
  addresses_->Discard(block.offset, block.bytes);
  LetGo(Kind::kDevice, {block.bytes, 0});
  return block.physical;
}

}  // namespace forebay::sim
