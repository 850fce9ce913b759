// Where a pool's memory comes from: the device's own, another kind, or the user's functions.
#pragma once

#include <memory>
#include <optional>

#include "absl/container/btree_set.h"
#include "allocator/backing/mappings.h"
#include "forebay/pools.h"
#include "policies/settings.h"

namespace forebay {

class Supply final : public MemorySource {
 public:
  static absl::StatusOr<MemorySource*> SourceOf(Device& device, forebay_memory_kind kind);
  // Refuses a spec that contradicts itself, or that the device cannot serve, and says what the
  // options come to for it.
  static absl::StatusOr<Settings> Resolve(Device& device, const forebay_pool_spec& spec,
                                          const Options& options);

  // `settings` came from Resolve.
  Supply(Device& device, const forebay_pool_spec& spec, const Settings& settings);

  // A segment.
  absl::StatusOr<Address> Allocate(size_t bytes) override;
  absl::Status Free(Range segment) override;
  absl::StatusOr<MemoryInfo> Memory() override { return source_.Memory(); }

  // Null unless the pool maps virtual memory.
  Mappings* mappings() { return mappings_ ? &*mappings_ : nullptr; }
  bool is_communication() const { return spec_.communication != 0; }
  bool is_users() const { return spec_.allocate != nullptr; }

 private:
  // A segment that is one handle, in a range of its own. This says how much of it exists, so that
  // giving it back can go on after a failure.
  struct Mapped {
    std::optional<VirtualMemory::Handle> handle;
    bool mapped = false;
  };

  absl::StatusOr<Address> Obtain(size_t bytes);
  absl::StatusOr<Address> Map(size_t bytes);
  absl::Status Return(Range segment);

  const forebay_pool_spec spec_;  // its strings are gone
  MemorySource& source_;
  std::optional<Mappings> mappings_;
  absl::btree_map<Address, Mapped> mapped_;
  absl::btree_set<Address> added_;  // the hooks know of these
};

}  // namespace forebay
