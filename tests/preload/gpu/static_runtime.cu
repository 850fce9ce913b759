// Built by nvcc with its default static runtime, and run over the stand-in. The runtime looks up
// the driver's calls, and then gives up, since it wants undocumented tables too. The addresses that
// it was handed are still among its variables, which are this program's.

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstring>

extern "C" void* __data_start[];
extern "C" void* _end[];

namespace {

using LookUp = int (*)(const char* name, void** function, int version, uint64_t flags,
                       int* verdict);

struct Call {
  const char* name;
  int version;
  uint64_t flags = 0;  // 2 for the per-thread form
};

constexpr Call kCalls[] = {{"cuMemAlloc", 3020},
                           {"cuMemAllocPitch", 3020},
                           {"cuMemFree", 3020},
                           {"cuMemHostAlloc", 2020},
                           {"cuMemFreeHost", 2000},
                           {"cuMemAllocManaged", 6000},
                           {"cuMemAllocAsync", 11020},
                           {"cuMemAllocAsync", 11020, 2},
                           {"cuMemFreeAsync", 11020},
                           {"cuMemFreeAsync", 11020, 2},
                           {"cuMemGetInfo", 3020},
                           {"cuPointerGetAttributes", 7000},
                           {"cuStreamDestroy", 4000},
                           {"cuStreamBeginCapture", 10010},
                           {"cuStreamBeginCapture", 10010, 2},
                           {"cuDevicePrimaryCtxReset", 7000},
                           {"cuDevicePrimaryCtxRelease", 7000},
                           {"cuIpcGetMemHandle", 4010},
                           {"cuIpcOpenMemHandle", 11000},
                           {"cuLaunchKernel", 4000},
                           {"cuLaunchKernel", 7000, 2}};

}  // namespace

// Prints, for each call, the library whose function the runtime holds.
int main() {
  void* block = nullptr;
  cudaMalloc(&block, 1);
  const auto look_up =
      reinterpret_cast<LookUp>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  for (const Call& call : kCalls) {
    void* function = nullptr;
    Dl_info owner{};
    look_up(call.name, &function, call.version, call.flags, nullptr);
    const bool held = function != nullptr && std::find(__data_start, _end, function) != _end &&
                      dladdr(function, &owner) != 0;
    std::printf("%s: %s\n", call.name, held ? std::strrchr(owner.dli_fname, '/') + 1 : "unknown");
  }
}
