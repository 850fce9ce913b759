// No allocator at all: what is measured is the harness.
#include "bench/subjects/host_subject.h"

namespace forebay::bench {
namespace {

class Empty final : public HostSubject {
 public:
  void* Allocate(size_t, StreamHandle) override { return this; }
  void Free(void*, size_t, StreamHandle) override {}
};

}  // namespace

std::unique_ptr<Subject> MakeSubject(const std::string& variant, uint64_t) {
  return variant.empty() ? std::make_unique<Empty>() : nullptr;
}

}  // namespace forebay::bench
