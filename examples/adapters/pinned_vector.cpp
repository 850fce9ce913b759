// Stages batches in pinned std::vectors. Usage: pinned_vector [DEVICE], such as cuda:0.
#include <forebay/work.h>

#include <forebay/allocator.hpp>
#include <iostream>
#include <vector>

int main(int argc, char** argv) try {
  const forebay::Device device(argc > 1 ? argv[1] : "host");
  const forebay::Stream copy(device);
  const forebay::Allocator<int> pinned(forebay::Pool(device, FOREBAY_PINNED_MEMORY), copy.get());
  const forebay::Buffer input(forebay::Pool(device), 1000 * sizeof(int), copy.get());

  for (int step = 1; step <= 8; ++step) {
    const std::vector batch(1000, step, pinned);
    forebay::Check(
        forebay_copy(device.get(), input.data(), nullptr, batch.data(), input.size(), copy.get()));
  }  // No wait: a batch's memory is reused only after its copy.

  std::vector result(1000, 0, pinned);
  forebay::Check(
      forebay_copy(nullptr, result.data(), device.get(), input.data(), input.size(), copy.get()));
  copy.synchronize();
  std::cout << "The device holds batch " << result.back() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
