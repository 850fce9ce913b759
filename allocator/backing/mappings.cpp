#include "allocator/backing/mappings.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "allocator/backing/persist.h"

namespace forebay {

absl::StatusOr<Mappings::Handle> Mappings::Create(size_t bytes, Residence where) {
  Handle physical{};
  if (where == Residence::kDevice) {
    FOREBAY_ASSIGN_OR_RETURN(physical, memory_.Create(bytes));
  } else {
    FOREBAY_ASSIGN_OR_RETURN(HostPages* const host, device_.host_pages());
    FOREBAY_ASSIGN_OR_RETURN(physical, host->CreateOnHost(bytes));
  }
  return Attach({physical, bytes}, where);
}

absl::Status Mappings::Release(Handle handle) {
  const LockGuard lock(mutex_);
  Memory& memory = handles_.at(handle);
  if (memory.physical) {
    FOREBAY_RETURN_IF_ERROR(ReleasePhysical(memory));
  } else {
    vacated_bytes_ -= memory.bytes;
  }
  handles_.erase(handle);
  return absl::OkStatus();
}

absl::Status Mappings::Map(Range range, Handle handle) {
  const LockGuard lock(mutex_);
  FOREBAY_RETURN_IF_ERROR(memory_.Map(range, *handles_.at(handle).physical));
  mappings_[range.end] = {range, handle};
  return absl::OkStatus();
}

absl::Status Mappings::SetAccess(Range range) {
  const LockGuard lock(mutex_);
  return OpenToAll(range);
}

absl::Status Mappings::Unmap(Range range) {
  const LockGuard lock(mutex_);
  if (const auto stale = stale_.find(range.end); stale != stale_.end()) {
    FOREBAY_RETURN_IF_ERROR(stale->second->Unmap());
    stale_.erase(stale);
    return absl::OkStatus();
  }
  if (mappings_.at(range.end).present) FOREBAY_RETURN_IF_ERROR(memory_.Unmap(range));
  mappings_.erase(range.end);
  return absl::OkStatus();
}

absl::Status Mappings::Admit(const std::shared_ptr<Device>& peer) {
  const LockGuard lock(mutex_);
  if (std::ranges::count(peers_, peer) > 0) return absl::OkStatus();
  for (const auto& [end, mapping] : mappings_) {
    if (mapping.present) FOREBAY_RETURN_IF_ERROR(Grant(mapping.range, *peer));
  }
  peers_.push_back(peer);
  return absl::OkStatus();
}

void Mappings::Dismiss(const Device& peer) {
  const LockGuard lock(mutex_);
  std::erase_if(peers_, [&](const auto& each) { return each.get() == &peer; });
}

Mappings::Span Mappings::Under(Range range) const {
  const LockGuard lock(mutex_);
  auto next = mappings_.upper_bound(range.begin);
  Span span{next->second.range.begin, {}};
  for (; next != mappings_.end() && next->second.range.begin < range.end; ++next) {
    const Memory& memory = handles_.at(next->second.handle);
    span.handles.push_back({*memory.physical, memory.bytes});
  }
  return span;
}

std::optional<Range> Mappings::RunAround(Address address, Range region) const {
  const LockGuard lock(mutex_);
  const auto mapping_at = [&](Address at) ABSL_NO_THREAD_SAFETY_ANALYSIS -> const Range* {
    const auto found = mappings_.upper_bound(at);
    if (!region.Contains(at) || found == mappings_.end()) return nullptr;
    const Mapping& mapping = found->second;
    const bool counts = mapping.range.Contains(at) && mapping.present &&
                        handles_.at(mapping.handle).where == Residence::kDevice;
    return counts ? &mapping.range : nullptr;
  };
  if (mapping_at(address) == nullptr) return std::nullopt;
  Range run = *mapping_at(address);
  while (const Range* before = mapping_at(run.begin - 1)) run.begin = before->begin;
  while (const Range* after = mapping_at(run.end)) run.end = after->end;
  return run;
}

absl::Status Mappings::Vacate() {
  const LockGuard lock(mutex_);
  std::vector<Mapping*> on_device;
  for (auto& [end, mapping] : mappings_) {
    if (handles_.at(mapping.handle).where == Residence::kDevice) on_device.push_back(&mapping);
  }
  FOREBAY_RETURN_IF_ERROR(UnmapAll(on_device));
  for (auto& [name, memory] : handles_) {
    if (!memory.physical || memory.where != Residence::kDevice) continue;
    FOREBAY_RETURN_IF_ERROR(ReleasePhysical(memory));
    vacated_bytes_ += memory.bytes;
  }
  return absl::OkStatus();
}

absl::Status Mappings::Refill() {
  const LockGuard lock(mutex_);
  for (auto& [name, memory] : handles_) {
    if (memory.physical) continue;
    FOREBAY_ASSIGN_OR_RETURN(memory.physical, memory_.Create(memory.bytes));
    Total(memory.where) += memory.bytes;
    vacated_bytes_ -= memory.bytes;
  }
  std::vector<Mapping*> all;
  for (auto& [end, mapping] : mappings_) all.push_back(&mapping);
  FOREBAY_RETURN_IF_ERROR(RemapAll(all));
  is_whole_ = true;
  return absl::OkStatus();
}

std::optional<Residence> Mappings::ResidenceOf(Handle handle) const {
  const LockGuard lock(mutex_);
  const Memory& memory = handles_.at(handle);
  return memory.physical ? std::optional(memory.where) : std::nullopt;
}

absl::Status Mappings::Exchange(std::span<const Pair> pairs) {
  const LockGuard lock(mutex_);
  absl::flat_hash_set<Handle> pages;
  for (const Pair& pair : pairs) pages.insert(pair.page);
  std::vector<Mapping*> affected;
  for (auto& [end, mapping] : mappings_) {
    if (pages.contains(mapping.handle)) affected.push_back(&mapping);
  }

  absl::Status status = UnmapAll(affected);
  bool stays = false;
  if (status.ok()) {
    Swap(pairs);
    status = RemapAll(affected);
    if (status.ok()) return status;
    // Both memories have the contents, so if the new cannot be unmapped, it stays.
    stays = !Persist([&] { return UnmapAll(affected); }).ok();
    if (!stays) Swap(pairs);
  }
  is_whole_ = Persist([&]() ABSL_NO_THREAD_SAFETY_ANALYSIS { return RemapAll(affected); }).ok();
  return stays && is_whole_ ? absl::OkStatus() : status;
}

std::vector<Physical> Mappings::Detach(std::span<const Handle> handles) {
  const LockGuard lock(mutex_);
  const absl::flat_hash_set<Handle> leaving(handles.begin(), handles.end());
  for (auto next = mappings_.begin(); next != mappings_.end();) {
    const Mapping& mapping = next->second;
    if (!leaving.contains(mapping.handle)) {
      ++next;
      continue;
    }
    const auto stale = std::make_shared<StaleMapping>(memory_, mapping.range);
    stale_[mapping.range.end] = stale;
    handles_.at(mapping.handle).stale.push_back(stale);
    next = mappings_.erase(next);
  }

  std::vector<Physical> physicals;
  physicals.reserve(handles.size());
  for (const Handle handle : handles) {
    Memory memory = std::move(handles_.extract(handle).mapped());
    Total(memory.where) -= memory.bytes;
    std::erase_if(memory.stale, [](const auto& each) { return each.expired(); });
    physicals.push_back({*memory.physical, memory.bytes, std::move(memory.stale)});
  }
  return physicals;
}

Mappings::Handle Mappings::Attach(Physical physical, Residence where) {
  const LockGuard lock(mutex_);
  const Handle name{++names_given_};
  handles_[name] = {physical.bytes, physical.handle, where, std::move(physical.stale)};
  Total(where) += physical.bytes;
  return name;
}

absl::Status Mappings::ReleasePhysical(Memory& memory) {
  for (const auto& each : memory.stale) {
    if (const auto stale = each.lock()) FOREBAY_RETURN_IF_ERROR(stale->Unmap());
  }
  FOREBAY_RETURN_IF_ERROR(memory_.Release(*memory.physical));
  memory.physical.reset();
  Total(memory.where) -= memory.bytes;
  return absl::OkStatus();
}

absl::Status Mappings::UnmapAll(std::span<Mapping* const> mappings) {
  for (Mapping* mapping : mappings) {
    if (mapping->present) FOREBAY_RETURN_IF_ERROR(memory_.Unmap(mapping->range));
    mapping->present = mapping->is_open = false;
  }
  return absl::OkStatus();
}

absl::Status Mappings::RemapAll(std::span<Mapping* const> mappings) {
  for (Mapping* mapping : mappings) {
    if (!mapping->present) {
      FOREBAY_RETURN_IF_ERROR(memory_.Map(mapping->range, *handles_.at(mapping->handle).physical));
    }
    mapping->present = true;
    if (!mapping->is_open) FOREBAY_RETURN_IF_ERROR(OpenToAll(mapping->range));
    mapping->is_open = true;
  }
  return absl::OkStatus();
}

void Mappings::Swap(std::span<const Pair> pairs) {
  for (const auto [page, copy] : pairs) std::swap(handles_.at(page), handles_.at(copy));
}

absl::Status Mappings::OpenToAll(Range range) {
  FOREBAY_RETURN_IF_ERROR(memory_.SetAccess(range));
  for (const auto& peer : peers_) FOREBAY_RETURN_IF_ERROR(Grant(range, *peer));
  return absl::OkStatus();
}

absl::Status Mappings::Grant(Range range, Device& peer) {
  FOREBAY_ASSIGN_OR_RETURN(Peers* const peers, device_.peers());
  return peers->Grant(range, peer);
}

}  // namespace forebay
