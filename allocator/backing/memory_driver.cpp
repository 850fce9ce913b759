#include "allocator/backing/memory_driver.h"

namespace forebay {
namespace {

absl::Status CheckAddressable(Range range) {
  if (range.end <= Address{1} << kAddressBits && range.begin < range.end) return absl::OkStatus();
  return Error(FOREBAY_UNIMPLEMENTED, "the device gave the address %#x, which is beyond %d bits",
               range.begin, kAddressBits);
}

}  // namespace

MemoryDriver::MemoryDriver(Supply& supply, Captures& captures, Budget& budget,
                           DriverCounters& counters)
    : supply_(supply),
      virtual_memory_(supply.mappings()),
      captures_(captures),
      budget_(budget),
      counters_(counters) {}

absl::StatusOr<Range> MemoryDriver::Allocate(size_t bytes) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  FOREBAY_ASSIGN_OR_RETURN(const Address address,
                           budget_.Spend(bytes, [&] { return supply_.Allocate(bytes); }));
  const Range allocation{address, address + bytes};
  if (absl::Status status = CheckAddressable(allocation); !status.ok()) {
    Free(allocation);
    return status;
  }
  return allocation;
}

void MemoryDriver::Free(Range allocation) {
  ++counters_.host_waits;  // a plain free waits for the whole device
  GiveBack({[this, allocation] { return supply_.Free(allocation); }, allocation.size()});
}

absl::StatusOr<Range> MemoryDriver::Reserve(size_t bytes) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  FOREBAY_ASSIGN_OR_RETURN(const Address address, virtual_memory_->Reserve(bytes));
  const Range range{address, address + bytes};
  if (absl::Status status = CheckAddressable(range); !status.ok()) {
    Unreserve(range);
    return status;
  }
  return range;
}

void MemoryDriver::Unreserve(Range range) {
  GiveBack({[this, range] { return virtual_memory_->Unreserve(range); }, 0});
}

absl::StatusOr<MemoryDriver::Handle> MemoryDriver::Create(size_t bytes) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  return budget_.Spend(bytes, [&] { return virtual_memory_->Create(bytes); });
}

void MemoryDriver::Release(Handle handle, size_t bytes) {
  GiveBack({[this, handle] { return virtual_memory_->Release(handle); }, bytes});
}

absl::Status MemoryDriver::Map(Range range, Handle handle) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  return virtual_memory_->Map(range, handle);
}

absl::Status MemoryDriver::SetAccess(Range range) {
  FOREBAY_RETURN_IF_ERROR(BeginAcquiring());
  return virtual_memory_->SetAccess(range);
}

void MemoryDriver::Unmap(Range range) {
  GiveBack({[this, range] { return virtual_memory_->Unmap(range); }, 0});
}

Physical MemoryDriver::Disown(Handle handle) {
  const Physical physical = virtual_memory_->Detach(handle);
  budget_.Return(physical.bytes);
  return physical;
}

void MemoryDriver::PostponeUntilCapturesEnd() { postponed_ = true; }

absl::Status MemoryDriver::Settle() {
  if (postponed_ && captures_.AnyActive()) {
    return Error(
        FOREBAY_OUT_OF_MEMORY,
        "the pool gave its idle pages to a graph capture, and cannot grow until that ends");
  }
  postponed_ = false;
  for (; !debts_.empty(); debts_.pop_front()) {
    ++counters_.memory_calls;
    FOREBAY_RETURN_IF_ERROR(debts_.front().call());
    budget_.Return(debts_.front().bytes);
  }
  return absl::OkStatus();
}

size_t MemoryDriver::owed_bytes() const {
  size_t total = 0;
  for (const Debt& debt : debts_) total += debt.bytes;
  return total;
}

absl::Status MemoryDriver::BeginAcquiring() {
  FOREBAY_RETURN_IF_ERROR(Settle());
  ++counters_.memory_calls;
  return absl::OkStatus();
}

void MemoryDriver::GiveBack(Debt debt) {
  debts_.push_back(std::move(debt));
  if (debts_.size() == 1) Settle().IgnoreError();
}

}  // namespace forebay
