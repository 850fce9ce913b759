// Multiplies two matrices with cuBLAS, whose workspace comes from Forebay too.
#include <cublas_v2.h>

#include "example.h"

namespace {

constexpr std::size_t kSide = 256;
constexpr std::size_t kWorkspaceBytes = std::size_t{32} << 20;  // what NVIDIA advises for Hopper

std::string NameOf(cublasStatus_t status) { return cublasGetStatusName(status); }

// Matrices are stored by columns.
std::vector<float> MultiplyOnTheCpu(const std::vector<float>& a, const std::vector<float>& b) {
  std::vector<float> product(kSide * kSide);
  for (std::size_t column = 0; column < kSide; ++column) {
    for (std::size_t k = 0; k < kSide; ++k) {
      for (std::size_t row = 0; row < kSide; ++row) {
        product[column * kSide + row] += a[k * kSide + row] * b[column * kSide + k];
      }
    }
  }
  return product;
}

void Multiply(forebay::Device gpu) {
  const forebay::Pool pool(gpu);
  const forebay::Stream stream(gpu);
  const std::vector<float> left = SmallNumbers(kSide * kSide, 5);
  const std::vector<float> right = SmallNumbers(kSide * kSide, 7);
  const forebay::Buffer a = Upload(pool, left, stream);
  const forebay::Buffer b = Upload(pool, right, stream);
  const forebay::Buffer product(pool, a.size(), stream.get());
  const forebay::Buffer workspace(pool, kWorkspaceBytes, stream.get());

  cublasHandle_t cublas = nullptr;
  CHECK(cublasCreate(&cublas));
  // In this order: setting the stream puts back cuBLAS's own workspace.
  CHECK(cublasSetStream(cublas, Native(stream)));
  CHECK(cublasSetWorkspace(cublas, workspace.data(), workspace.size()));
  const float one = 1;
  const float zero = 0;
  CHECK(cublasSgemm(cublas, CUBLAS_OP_N, CUBLAS_OP_N, kSide, kSide, kSide, &one, Floats(a), kSide,
                    Floats(b), kSide, &zero, Floats(product), kSide));
  Expect(Download(product, stream) == MultiplyOnTheCpu(left, right), "the CPU's product");
  CHECK(cublasDestroy(cublas));
  std::cout << "cuBLAS gave the right product, with a workspace of " << workspace.size()
            << " bytes\n";
}

}  // namespace

int main() { return RunExample(Multiply); }
