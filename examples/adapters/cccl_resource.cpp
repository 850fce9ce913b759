// Gives Forebay to code that takes any CCCL resource. Usage: cccl_resource [DEVICE], such as
// cuda:0.
#include <forebay/cccl.hpp>
#include <iostream>

namespace {

constexpr std::size_t kBytes = 8 << 20;

// As a library would have it, knowing nothing of Forebay.
#if CCCL_VERSION >= 3001000
void Step(cuda::mr::resource_ref<cuda::mr::device_accessible> memory, cuda::stream_ref stream) {
  void* const workspace = memory.allocate(stream, kBytes, 256);
  memory.deallocate(stream, workspace, kBytes, 256);
}
#else
void Step(cuda::mr::async_resource_ref<cuda::mr::device_accessible> memory,
          cuda::stream_ref stream) {
  void* const workspace = memory.allocate_async(kBytes, 256, stream);
  memory.deallocate_async(workspace, kBytes, 256, stream);
}
#endif

}  // namespace

int main(int argc, char** argv) try {
  const forebay::Device device(argc > 1 ? argv[1] : "sim");
  const forebay::Stream stream(device);
  forebay::DeviceResource resource(device);

  for (int step = 0; step < 100; ++step) Step(resource, static_cast<cudaStream_t>(stream.get()));

  const forebay_stats stats = resource.pool().stats();
  std::cout << stats.allocations << " workspaces from " << (stats.reserved_bytes >> 20) << " MiB\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
