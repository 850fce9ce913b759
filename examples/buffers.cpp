// Finds the largest batch that fits under a limit. Usage: buffers [DEVICE], such as cuda:0.
#include <forebay/forebay.hpp>
#include <iostream>

namespace {

constexpr std::size_t kMiB = 1 << 20;

forebay::Buffer LoadWeights(const forebay::Pool& pool, const forebay::Stream& stream) {
  const forebay::ScopedTag tag("weights");  // named in out-of-memory messages
  return {pool, 600 * kMiB, stream.get()};
}

}  // namespace

int main(int argc, char** argv) try {
  const forebay::Device device(argc > 1 ? argv[1] : "sim");
  device.configure("limit=1GiB");
  const forebay::Pool pool(device);
  const forebay::Stream stream(device);
  const forebay::Buffer weights = LoadWeights(pool, stream);

  for (std::size_t batch = 64; batch > 0; batch /= 2) {
    try {
      const forebay::Buffer activations(pool, batch * 10 * kMiB, stream.get());
      std::cout << "Batch " << batch << " fits in " << pool.stats().reserved_bytes / kMiB
                << " MiB\n";
      return 0;
    } catch (const std::bad_alloc& error) {
      std::cout << "Batch " << batch << ": " << error.what() << '\n';
    }
  }
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
