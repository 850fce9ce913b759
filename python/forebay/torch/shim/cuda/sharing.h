// Tensors for other processes. A block of a plain allocation goes in PyTorch's own format, around a
// legacy IPC handle, which any process can open. One on mapped pages goes as Forebay's handle.
#pragma once

#include <c10/cuda/CUDAGuard.h>

#include <cstring>
#include <memory>
#include <string>
#include <string_view>

#include "gpus.h"

namespace forebay::shim {

// PyTorch's handles begin with a version and a kind. It refuses a version above its own.
inline constexpr std::string_view kLegacyPrefix = "\1c";
inline constexpr std::string_view kForebayPrefix = "\177F";

template <class Handle>
std::string Pack(std::string_view prefix, const Handle& handle) {
  return std::string(prefix).append(reinterpret_cast<const char*>(&handle), sizeof handle);
}

inline caching::ShareableHandle Share(void* block, DeviceIndex device, Gpu& gpu,
                                      const forebay_segment& segment) {
  const c10::cuda::CUDAGuard guard(device);
  if (segment.plain != 0) {
    cudaIpcMemHandle_t handle{};
    C10_CUDA_CHECK(cudaIpcGetMemHandle(&handle, segment.address));
    return {static_cast<char*>(block) - static_cast<char*>(segment.address),
            Pack(kLegacyPrefix, handle)};
  }
  forebay_share_handle handle{};
  Check(forebay_export(block, gpu.Introduce(c10::cuda::getCurrentCUDAStream()), &handle));
  return {0, Pack(kForebayPrefix, handle)};
}

inline bool IsForebays(std::string_view packed) {
  return packed.starts_with(kForebayPrefix) &&
         packed.size() == kForebayPrefix.size() + sizeof(forebay_share_handle);
}

// Onto the current device, which is `gpu`.
inline std::shared_ptr<void> Import(std::string_view packed, Gpu& gpu) {
  forebay_share_handle handle{};
  std::memcpy(&handle, &packed[kForebayPrefix.size()], sizeof handle);
  void* block = nullptr;
  Check(forebay_import(gpu.device(), &handle, gpu.Introduce(c10::cuda::getCurrentCUDAStream()),
                       &block, nullptr));
  return {block, [](void* imported) {
            const forebay_status status = forebay_close_import(imported);
            if (status != FOREBAY_UNAVAILABLE) WarnUnless(status);  // at exit, or after a fork
          }};
}

}  // namespace forebay::shim
