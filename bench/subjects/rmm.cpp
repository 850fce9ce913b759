// RMM's pool over cudaMalloc. It starts empty; the variant "fixed" takes the whole device at once.
#include <rmm/mr/device/cuda_memory_resource.hpp>
#include <rmm/mr/device/pool_memory_resource.hpp>

#include "bench/subjects/cuda_subject.h"

namespace forebay::bench {
namespace {

class Rmm final : public CudaSubject {
 public:
  Rmm(uint64_t capacity_bytes, size_t initial_bytes, thrust::optional<size_t> most_bytes)
      : CudaSubject(capacity_bytes), pool_(&upstream_, initial_bytes, most_bytes) {}

  void* Allocate(size_t bytes, StreamHandle stream) override try {
    return pool_.allocate(bytes, Native(stream));
  } catch (const std::bad_alloc&) {
    return nullptr;
  }

  void Free(void* pointer, size_t bytes, StreamHandle stream) override {
    pool_.deallocate(pointer, bytes, Native(stream));
  }

 private:
  rmm::mr::cuda_memory_resource upstream_;
  rmm::mr::pool_memory_resource<rmm::mr::cuda_memory_resource> pool_;
};

}  // namespace

std::unique_ptr<Subject> MakeSubject(const std::string& variant, uint64_t capacity_bytes) {
  if (variant.empty()) return std::make_unique<Rmm>(capacity_bytes, 0, thrust::nullopt);
  if (variant == "fixed") {
    return std::make_unique<Rmm>(capacity_bytes, capacity_bytes, capacity_bytes);
  }
  return nullptr;
}

}  // namespace forebay::bench
