// Convolves an image with cuDNN, in a workspace of the size that cuDNN asks for.
#include <cudnn.h>

#include "example.h"

namespace {

constexpr std::size_t kChannels = 8;
constexpr std::size_t kSide = 64;
constexpr std::size_t kWindow = 3;
constexpr std::size_t kOutputSide = kSide - kWindow + 1;
// It unfolds the image into the workspace. Others need none.
constexpr cudnnConvolutionFwdAlgo_t kAlgorithm = CUDNN_CONVOLUTION_FWD_ALGO_GEMM;

std::string NameOf(cudnnStatus_t status) { return cudnnGetErrorString(status); }

std::vector<float> ConvolveOnTheCpu(const std::vector<float>& image,
                                    const std::vector<float>& filter) {
  std::vector<float> output(kOutputSide * kOutputSide);
  for (std::size_t at = 0; at < output.size(); ++at) {
    for (std::size_t tap = 0; tap < filter.size(); ++tap) {
      const std::size_t channel = tap / (kWindow * kWindow);
      const std::size_t row = at / kOutputSide + tap / kWindow % kWindow;
      const std::size_t column = at % kOutputSide + tap % kWindow;
      output[at] += filter[tap] * image[(channel * kSide + row) * kSide + column];
    }
  }
  return output;
}

cudnnTensorDescriptor_t DescribeImage(int channels, int side) {
  cudnnTensorDescriptor_t shape = nullptr;
  CHECK(cudnnCreateTensorDescriptor(&shape));
  CHECK(cudnnSetTensor4dDescriptor(shape, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, channels, side,
                                   side));
  return shape;
}

void Convolve(forebay::Device gpu) {
  const forebay::Pool pool(gpu);
  const forebay::Stream stream(gpu);
  const std::vector<float> pixels = SmallNumbers(kChannels * kSide * kSide, 7);
  const std::vector<float> weights = SmallNumbers(kChannels * kWindow * kWindow, 5);
  const forebay::Buffer image = Upload(pool, pixels, stream);
  const forebay::Buffer filter = Upload(pool, weights, stream);
  const forebay::Buffer output(pool, kOutputSide * kOutputSide * sizeof(float), stream.get());

  cudnnHandle_t cudnn = nullptr;
  CHECK(cudnnCreate(&cudnn));
  CHECK(cudnnSetStream(cudnn, Native(stream)));
  cudnnTensorDescriptor_t image_shape = DescribeImage(kChannels, kSide);
  cudnnTensorDescriptor_t output_shape = DescribeImage(1, kOutputSide);
  cudnnFilterDescriptor_t filter_shape = nullptr;
  CHECK(cudnnCreateFilterDescriptor(&filter_shape));
  CHECK(cudnnSetFilter4dDescriptor(filter_shape, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW, 1, kChannels,
                                   kWindow, kWindow));
  cudnnConvolutionDescriptor_t convolution = nullptr;
  CHECK(cudnnCreateConvolutionDescriptor(&convolution));
  CHECK(cudnnSetConvolution2dDescriptor(convolution, /*pad_h=*/0, /*pad_w=*/0, /*u=*/1, /*v=*/1,
                                        /*dilation_h=*/1, /*dilation_w=*/1, CUDNN_CROSS_CORRELATION,
                                        CUDNN_DATA_FLOAT));

  std::size_t needed = 0;
  CHECK(cudnnGetConvolutionForwardWorkspaceSize(cudnn, image_shape, filter_shape, convolution,
                                                output_shape, kAlgorithm, &needed));
  {
    // It is freed while the convolution may still be running. Stream order makes that safe.
    const forebay::Buffer workspace(pool, needed, stream.get());
    const float one = 1;
    const float zero = 0;
    CHECK(cudnnConvolutionForward(cudnn, &one, image_shape, image.data(), filter_shape,
                                  filter.data(), convolution, kAlgorithm, workspace.data(),
                                  workspace.size(), &zero, output_shape, output.data()));
  }
  Expect(Download(output, stream) == ConvolveOnTheCpu(pixels, weights), "the CPU's convolution");

  CHECK(cudnnDestroyConvolutionDescriptor(convolution));
  CHECK(cudnnDestroyFilterDescriptor(filter_shape));
  CHECK(cudnnDestroyTensorDescriptor(output_shape));
  CHECK(cudnnDestroyTensorDescriptor(image_shape));
  CHECK(cudnnDestroy(cudnn));
  std::cout << "cuDNN gave the right convolution, with a workspace of " << needed << " bytes\n";
}

}  // namespace

int main() { return RunExample(Convolve); }
