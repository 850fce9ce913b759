// Multiplies matrices of changing sizes with cuBLAS, which has a static runtime of its own. It is
// built with per-thread default streams.

#include <cublas_v2.h>

#include <vector>

#include "program.h"

namespace {

// Small whole numbers, so that every sum is exact.
std::vector<float> Numbers(int side, int period) {
  std::vector<float> numbers(static_cast<size_t>(side) * side);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<float>(i % period);
  return numbers;
}

void Multiply(cublasHandle_t cublas, const float* a, const float* b, float* product, int side) {
  const float one = 1;
  const float zero = 0;
  REQUIRE(cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, side, side, side, &one, a, side, b, side,
                      &zero, product, side) == CUBLAS_STATUS_SUCCESS);
}

void CheckProduct(cublasHandle_t cublas, int side) {
  const std::vector<float> left = Numbers(side, 5);
  const std::vector<float> right = Numbers(side, 7);
  std::vector<float> result(left.size());
  const size_t bytes = left.size() * sizeof(float);
  float *a = nullptr, *b = nullptr, *product = nullptr;
  CHECK(cudaMalloc(&a, bytes));
  CHECK(cudaMallocAsync(&b, bytes, nullptr));
  CHECK(cudaMallocAsync(&product, bytes, nullptr));
  CHECK(cudaMemcpy(a, left.data(), bytes, cudaMemcpyHostToDevice));
  CHECK(cudaMemcpy(b, right.data(), bytes, cudaMemcpyHostToDevice));
  Multiply(cublas, a, b, product, side);
  CHECK(cudaFreeAsync(b, nullptr));
  CHECK(cudaMemcpy(result.data(), product, bytes, cudaMemcpyDeviceToHost));
  CHECK(cudaFreeAsync(product, nullptr));
  CHECK(cudaFree(a));

  for (int i = 0; i < side; ++i) {
    float expected = 0;
    for (int k = 0; k < side; ++k) expected += left[k * side + i] * right[i * side + k];
    REQUIRE(result[i * side + i] == expected);
  }
  double sum = 0;
  for (const float value : result) sum += value;
  std::printf("side %d: sum %.0f\n", side, sum);
}

}  // namespace

int main() {
  for (int round = 0; round < 2; ++round) {
    cublasHandle_t cublas = nullptr;
    REQUIRE(cublasCreate(&cublas) == CUBLAS_STATUS_SUCCESS);
    REQUIRE(cublasSetStream(cublas, cudaStreamPerThread) == CUBLAS_STATUS_SUCCESS);
    for (const int side : {33, 1024, 257, 2048, 512}) CheckProduct(cublas, side);
    if (round == 1) {
      Time("a product of side 1024, in memory of its own", 200, [&] {
        constexpr int kSide = 1024;
        constexpr size_t kCount = size_t{kSide} * kSide;
        float* matrices = nullptr;
        CHECK(cudaMalloc(&matrices, 2 * kCount * sizeof(float)));
        CHECK(cudaMemsetAsync(matrices, 0, kCount * sizeof(float)));
        Multiply(cublas, matrices, matrices, matrices + kCount, kSide);
        CHECK(cudaFree(matrices));
      });
    }
    REQUIRE(cublasDestroy(cublas) == CUBLAS_STATUS_SUCCESS);
  }
}
