// Fills a buffer from Forebay with cuRAND's uniform numbers.
#include <curand.h>

#include <cmath>

#include "example.h"

namespace {

constexpr std::size_t kCount = std::size_t{1} << 22;

// cuRAND has no function for this.
std::string NameOf(curandStatus_t status) {
  switch (status) {
    NAME_CASE(CURAND_STATUS_VERSION_MISMATCH);
    NAME_CASE(CURAND_STATUS_NOT_INITIALIZED);
    NAME_CASE(CURAND_STATUS_ALLOCATION_FAILED);
    NAME_CASE(CURAND_STATUS_TYPE_ERROR);
    NAME_CASE(CURAND_STATUS_OUT_OF_RANGE);
    NAME_CASE(CURAND_STATUS_LENGTH_NOT_MULTIPLE);
    NAME_CASE(CURAND_STATUS_DOUBLE_PRECISION_REQUIRED);
    NAME_CASE(CURAND_STATUS_LAUNCH_FAILURE);
    NAME_CASE(CURAND_STATUS_PREEXISTING_FAILURE);
    NAME_CASE(CURAND_STATUS_INITIALIZATION_FAILED);
    NAME_CASE(CURAND_STATUS_ARCH_MISMATCH);
    NAME_CASE(CURAND_STATUS_INTERNAL_ERROR);
    default:
      return "cuRAND status " + std::to_string(status);
  }
}

void Generate(forebay::Device gpu) {
  const forebay::Stream stream(gpu);
  // cuRAND never gives 0, so any number that it left out will show.
  const forebay::Buffer output = Upload(forebay::Pool(gpu), std::vector<float>(kCount), stream);

  curandGenerator_t generator = nullptr;
  CHECK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
  CHECK(curandSetStream(generator, Native(stream)));
  CHECK(curandSetPseudoRandomGeneratorSeed(generator, 1));
  CHECK(curandGenerateUniform(generator, Floats(output), kCount));

  double mean = 0;
  double variance = 0;
  for (const double value : Download(output, stream)) {
    Expect(value > 0 && value <= 1, "numbers in (0, 1]");
    mean += value / kCount;
    variance += (value - 0.5) * (value - 0.5) / kCount;
  }
  // Each bound is seven standard errors or more.
  Expect(std::abs(mean - 0.5) < 1e-3, "a mean of 1/2");
  Expect(std::abs(variance - 1.0 / 12) < 3e-4, "a variance of 1/12");
  CHECK(curandDestroyGenerator(generator));
  std::cout << "cuRAND gave " << kCount << " numbers of mean " << mean << " and variance "
            << variance << '\n';
}

}  // namespace

int main() { return RunExample(Generate); }
