// What NVIDIA's Python bindings, and Numba through them, need beyond the other entry points.

#include <cstring>
#include <map>
#include <string_view>

#include "tests/cuda/stand_in/state.h"

namespace forebay::cuda {
namespace {

constexpr size_t kUuidBytes = 16;

Result ThenSynchronize(Result queued) {
  return queued == Result::kSuccess ? cuStreamSynchronize(nullptr) : queued;
}

Result GetUuid(char* uuid, CUdevice device) {
  std::memset(uuid, device, kUuidBytes);
  return cuDeviceGet(&device, device);
}

Result CreateStream(CUstream* stream, unsigned flags) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

Result CopyToDevice(CUdeviceptr to, const void* from, size_t bytes) {
  return ThenSynchronize(cuMemcpyHtoDAsync_v2(to, from, bytes, nullptr));
}

Result CopyToHost(void* to, CUdeviceptr from, size_t bytes) {
  return ThenSynchronize(cuMemcpyDtoHAsync_v2(to, from, bytes, nullptr));
}

// The bindings refuse a driver that lacks a call, even one that they never make.
Result Unmodelled() { return kNotSupported; }

void* Find(std::string_view call) {
#define FOREBAY_ADDRESS_OF(name, suffix, since, parameters) \
  {#name, reinterpret_cast<void*>(&name##suffix)},
  static const auto* calls = new std::map<std::string_view, void*>{
      {"cuDeviceGetUuid", reinterpret_cast<void*>(&GetUuid)},
      {"cuStreamCreate", reinterpret_cast<void*>(&CreateStream)},
      {"cuMemcpyHtoD", reinterpret_cast<void*>(&CopyToDevice)},
      {"cuMemcpyDtoH", reinterpret_cast<void*>(&CopyToHost)},
      FOREBAY_CUDA_CALLS(FOREBAY_ADDRESS_OF) FOREBAY_CUDA_EXTRA_CALLS(FOREBAY_ADDRESS_OF)};
#undef FOREBAY_ADDRESS_OF
  const auto found = calls->find(call);
  return found == calls->end() ? reinterpret_cast<void*>(&Unmodelled) : found->second;
}

}  // namespace

Result cuGetProcAddress_v2(const char* name, void** function, int /*version*/, uint64_t /*flags*/,
                           int* verdict) {
  *function = Find(name);
  if (verdict != nullptr) *verdict = 0;  // found
  return Result::kSuccess;
}

}  // namespace forebay::cuda
