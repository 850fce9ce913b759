// CUB's CachingDeviceAllocator. By default it caches 6 MiB in all, in blocks of up to 2 MiB.
// The variant "pow2" caches everything, in bins of each power of two.
#include <cub/util_allocator.cuh>

#include "bench/subjects/cuda_subject.h"

namespace forebay::bench {
namespace {

class Cub final : public CudaSubject {
 public:
  explicit Cub(uint64_t capacity_bytes) : CudaSubject(capacity_bytes) {}
  Cub(uint64_t capacity_bytes, unsigned bin_growth, unsigned min_bin)
      : CudaSubject(capacity_bytes), allocator_(bin_growth, min_bin) {}

  void* Allocate(size_t bytes, StreamHandle stream) override {
    void* pointer = nullptr;
    const cudaError_t error = allocator_.DeviceAllocate(&pointer, bytes, Native(stream));
    return error == cudaSuccess ? pointer : nullptr;
  }

  void Free(void* pointer, size_t, StreamHandle) override {
    if (allocator_.DeviceFree(pointer) != cudaSuccess) Fail("CUB could not free a block");
  }

 private:
  cub::CachingDeviceAllocator allocator_;
};

}  // namespace

std::unique_ptr<Subject> MakeSubject(const std::string& variant, uint64_t capacity_bytes) {
  if (variant.empty()) return std::make_unique<Cub>(capacity_bytes);
  if (variant == "pow2") return std::make_unique<Cub>(capacity_bytes, 2, 9);  // from 512 bytes up
  return nullptr;
}

}  // namespace forebay::bench
