// The memory that the program has from the driver itself, and that counts toward a GPU's limit.
#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "preload/gpu/gpu.h"

namespace forebay::preload {

// The bytes count until it is destroyed.
class Charge {
 public:
  // The GPU has been charged.
  Charge(Gpu& gpu, size_t bytes, bool ends_with_context)
      : gpu_(gpu), bytes_(bytes), ends_with_context_(ends_with_context) {}
  Charge(const Charge&) = delete;
  Charge& operator=(const Charge&) = delete;
  ~Charge() { gpu_.Refund(bytes_); }

  bool EndsWith(const Gpu& gpu) const { return ends_with_context_ && &gpu == &gpu_; }

 private:
  Gpu& gpu_;
  const size_t bytes_;
  const bool ends_with_context_;
};

// Thread-safe. A physical allocation lasts while any handle or mapping names it, so these share
// one charge.
class Ledger {
 public:
  enum class Sort : uint8_t { kPointer, kArray, kHandle, kMapping };
  using Name = std::pair<Sort, Word>;

  // Null if there is none.
  std::shared_ptr<Charge> Find(Name name);
  std::shared_ptr<Charge> FindMapping(Word address);
  void Add(Name name, std::shared_ptr<Charge> charge);

  // Passes the call on, and if it succeeds drops one entry of the name, or all mappings in a range.
  Result Release(const Call& call, Name name);
  Result Unmap(const Call& call, Word begin, size_t bytes);

  void ForgetContextOf(const Gpu& gpu);

 private:
  using Entries = std::multimap<Name, std::shared_ptr<Charge>>;

  Result Settle(const Call& call, Entries released);

  std::mutex mutex_;
  Entries entries_;
};

}  // namespace forebay::preload
