// Makes Forebay PyTorch's allocator of CUDA and pinned memory. It starts no device.
#include <torch/csrc/cuda/CUDAPluggableAllocator.h>

#include "allocator.h"
#include "pinned.h"

// Returns null, or why it failed. Call it once.
extern "C" FOREBAY_API const char* forebay_torch_install_cuda(bool wants_chunks, bool caches,
                                                              bool pins) try {
  using namespace forebay::shim;    // NOLINT(google-build-using-namespace): C has no namespace
  constexpr uint8_t kPriority = 1;  // above that of PyTorch's own

  caching::CUDAAllocator& original = *caching::get();
  if (original.initialized()) {
    return "another allocator has started already. Call forebay.torch.install() before anything "
           "uses CUDA, and do not call torch.cuda.change_current_allocator() as well";
  }
  // Read now, since PyTorch checks a `backend` in them against the name of the current allocator.
  c10::CachingAllocator::AcceleratorAllocatorConfig::instance();
  caching::CUDAAllocatorConfig::instance();

  // Tensors outlive every static, so none of these is ever destroyed.
  Gpus& gpus = *new Gpus(wants_chunks);
  auto* const allocator = new Allocator(gpus, original);
  if (!caches) allocator->enable(false);
  torch::cuda::CUDAPluggableAllocator::changeCurrentAllocator({allocator, [](Allocator*) {}});
  c10::SetAllocator(c10::kCUDA, allocator, kPriority);  // where torch.accelerator looks
  if (pins) {
    at::setHostAllocator(c10::kCUDA, new PinnedAllocator(gpus, *at::getHostAllocator(c10::kCUDA)),
                         kPriority);
  }
  return nullptr;
} catch (const c10::Error& error) {
  static std::string failure;
  return (failure = error.what_without_backtrace()).c_str();
}
