// What the cuda device takes for granted about CUDA's streams, so worth asking of a real driver.

#include <future>

#include "tests/cuda/gpu/harness.h"
#include "tests/support/status.h"

namespace forebay::cuda {
namespace {

class CudaStreams : public testing::Test {
 protected:
  StreamInfo Inspect(Stream stream) { return Check(gpu.device().InspectStream(stream)); }

  // Throws if the capture did not survive.
  void WhileCapturing(unsigned stream_flags, const std::function<void(Stream)>& body) {
    CUstream stream = nullptr;
    CUgraph graph = nullptr;
    gpu.Run(gpu.cuStreamCreateWithPriority, &stream, stream_flags, 0);
    gpu.Run(gpu.cuStreamBeginCapture, stream, CaptureMode::kGlobal);
    body(stream);
    gpu.Run(gpu.cuStreamEndCapture, stream, &graph);
    gpu.Run(gpu.cuGraphDestroy, graph);
    EXPECT_FALSE(Inspect(stream).capturing);
    gpu.Run(gpu.cuStreamDestroy, stream);
  }

  Harness& gpu = Harness::Get();
};

TEST_F(CudaStreams, TheNullStreamIsTheLegacyStream) {
  EXPECT_EQ(Inspect(nullptr).id, Inspect(ToPointer(kLegacyStream)).id);
  EXPECT_FALSE(Inspect(nullptr).per_thread);
}

TEST_F(CudaStreams, ThePerThreadHandleHasAnotherIdOnEachThread) {
  const auto inspect = [&] { return Inspect(ToPointer(kPerThreadStream)); };
  const StreamInfo mine = inspect();
  EXPECT_TRUE(mine.per_thread);
  EXPECT_EQ(inspect().id, mine.id);
  EXPECT_NE(Inspect(nullptr).id, mine.id);
  EXPECT_NE(std::async(std::launch::async, inspect).get().id, mine.id);
}

TEST_F(CudaStreams, InspectingACapturingStreamLeavesTheCaptureValid) {
  WhileCapturing(kStreamNonBlocking, [&](Stream stream) {
    EXPECT_TRUE(Inspect(stream).capturing);
    EXPECT_FALSE(Inspect(nullptr).capturing);
  });
}

TEST_F(CudaStreams, TheLegacyStreamCountsAsCapturingWhileABlockingStreamIs) {
  WhileCapturing(/*stream_flags=*/0, [&](Stream) { EXPECT_TRUE(Inspect(nullptr).capturing); });
}

}  // namespace
}  // namespace forebay::cuda
