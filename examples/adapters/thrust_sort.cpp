// Sorts with Thrust, whose vector and temporaries come from Forebay. For a GPU, use `nvcc -x cu`.
#include <thrust/device_vector.h>
#include <thrust/execution_policy.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <forebay/thrust.hpp>
#include <iostream>

int main() try {
  thrust::device_vector<int, forebay::ThrustAllocator<int>> keys(100'000);
  thrust::sequence(keys.begin(), keys.end(), 100'000, -1);

  forebay::ThrustAllocator<char> scratch;
  thrust::sort(thrust::device(scratch), keys.begin(), keys.end());

  std::cout << "Sorted from " << keys.front() << " to " << keys.back() << " with "
            << scratch.pool().stats().allocations << " blocks\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
