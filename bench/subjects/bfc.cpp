// XLA's BFCAllocator over cudaMalloc. It grows, and gives back empty regions when it must; the
// variant "fixed" takes the whole device at once.
#include "bench/subjects/cuda_subject.h"
#include "xla/tsl/framework/bfc_allocator.h"

namespace forebay::bench {
namespace {

class Regions final : public tsl::SubAllocator {
 public:
  Regions() : SubAllocator(/*alloc_visitors=*/{}, /*free_visitors=*/{}) {}

  void* Alloc(size_t, size_t bytes, size_t* bytes_received) override {
    void* region = nullptr;
    if (cudaMalloc(&region, bytes) == cudaSuccess) *bytes_received = bytes;
    return region;
  }

  void Free(void* region, size_t) override { cudaFree(region); }
  bool SupportsCoalescing() const override { return false; }
};

class Bfc final : public CudaSubject {
 public:
  Bfc(uint64_t capacity_bytes, bool grows)
      : CudaSubject(capacity_bytes),
        allocator_(std::make_unique<Regions>(), capacity_bytes, "bench", OptionsFor(grows)) {
    attributes_.retry_on_failure = false;
  }

  void* Allocate(size_t bytes, StreamHandle) override {
    return allocator_.AllocateRaw(/*alignment=*/256, bytes, attributes_);
  }

  void Free(void* pointer, size_t, StreamHandle) override { allocator_.DeallocateRaw(pointer); }

 private:
  static tsl::BFCAllocator::Options OptionsFor(bool grows) {
    tsl::BFCAllocator::Options options;
    options.allow_growth = grows;
    options.garbage_collection = grows;
    options.allow_retry_on_failure = false;  // it would sleep, hoping for another thread to free
    return options;
  }

  tsl::BFCAllocator allocator_;
  tsl::AllocationAttributes attributes_;
};

}  // namespace

std::unique_ptr<Subject> MakeSubject(const std::string& variant, uint64_t capacity_bytes) {
  if (!variant.empty() && variant != "fixed") return nullptr;
  return std::make_unique<Bfc>(capacity_bytes, /*grows=*/variant.empty());
}

}  // namespace forebay::bench
