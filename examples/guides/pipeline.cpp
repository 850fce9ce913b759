// Passes batches through two streams, as docs/guides/cpp.md explains.
// Usage: pipeline [DEVICE], such as cuda:0. The default is host, which needs no GPU.
#include <forebay/work.h>

#include <cstdint>
#include <forebay/forebay.hpp>
#include <iostream>
#include <vector>

namespace {

constexpr std::size_t kMiB = 1 << 20;
constexpr std::size_t kBatchBytes = 4 * kMiB;
constexpr std::size_t kBatches = 200;

// These three stand for your own copies, events and kernels, so that no CUDA compiler is needed.
void Upload(forebay::Device gpu, const forebay::Buffer& input, std::size_t batch,
            const forebay::Stream& stream) {
  const auto value = static_cast<std::uint8_t>(batch);
  forebay::Check(forebay_fill(gpu.get(), input.data(), value, input.size(), stream.get()));
}

void WaitFor(forebay::Device gpu, const forebay::Stream& other, const forebay::Stream& stream) {
  forebay::Check(forebay_stream_wait(gpu.get(), stream.get(), other.get()));
}

void Compute(forebay::Device gpu, const forebay::Buffer& input, std::uint8_t* result,
             const forebay::Stream& stream) {
  forebay::Check(forebay_copy(gpu.get(), result, gpu.get(), input.data(), 1, stream.get()));
}

std::size_t CountRight(forebay::Device gpu, const forebay::Buffer& results,
                       const forebay::Stream& stream) {
  std::vector<std::uint8_t> copy(results.size());
  forebay::Check(
      forebay_copy(nullptr, copy.data(), gpu.get(), results.data(), copy.size(), stream.get()));
  stream.synchronize();
  std::size_t right = 0;
  for (std::size_t batch = 0; batch < copy.size(); ++batch) right += copy[batch] == batch ? 1 : 0;
  return right;
}

}  // namespace

int main(int argc, char** argv) try {
  const forebay::Device gpu(argc > 1 ? argv[1] : "host");
  gpu.configure("limit=32MiB");
  const forebay::Pool pool(gpu);
  const forebay::Stream copy(gpu);
  const forebay::Stream compute(gpu);

  const forebay::Buffer results(pool, kBatches, compute.get());
  auto* const result = static_cast<std::uint8_t*>(results.data());

  for (std::size_t batch = 0; batch < kBatches; ++batch) {
    const forebay::Buffer input(pool, kBatchBytes, copy.get());
    Upload(gpu, input, batch, copy);
    WaitFor(gpu, copy, compute);
    input.record_stream(compute.get());
    Compute(gpu, input, result + batch, compute);
  }  // `input` is freed here, while its work may still be queued

  const std::size_t right = CountRight(gpu, results, compute);
  const forebay_stats stats = pool.stats();
  std::cout << right << " of " << kBatches << " results are right\n"
            << kBatches * kBatchBytes / kMiB << " MiB of batches went through "
            << stats.peak_reserved_bytes / kMiB << " MiB of memory\n"
            << "the allocator made the host wait " << stats.host_waits << " times\n";
  return right == kBatches ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
