// Captures a graph whose two branches allocate and free scratch memory, and replays it. Blocks that
// are allocated afterwards must come through the replays untouched.
#include <forebay/pools.h>

#include <algorithm>

#include "example.h"

namespace {

constexpr std::size_t kHalf = std::size_t{1} << 20;  // floats
constexpr std::size_t kHalfBytes = kHalf * sizeof(float);

// While `stream` is capturing, the scratch comes from the graph pool, and its free is a part of the
// capture too.
void CopyThroughScratch(const forebay::Pool& pool, float* to, const float* from,
                        const forebay::Stream& stream) {
  const forebay::Buffer scratch(pool, kHalfBytes, stream.get());
  CHECK(cudaMemcpyAsync(scratch.data(), from, kHalfBytes, cudaMemcpyDefault, Native(stream)));
  CHECK(cudaMemcpyAsync(to, scratch.data(), kHalfBytes, cudaMemcpyDefault, Native(stream)));
}

void Order(const forebay::Stream& first, const forebay::Stream& then, cudaEvent_t event) {
  CHECK(cudaEventRecord(event, Native(first)));
  CHECK(cudaStreamWaitEvent(Native(then), event, 0));
}

void CaptureAndReplay(forebay::Device gpu) {
  const forebay::Pool pool(gpu);
  const forebay::Pool graph_pool(gpu, "graph");
  const forebay::Stream origin(gpu);
  const forebay::Stream branch(gpu);
  const forebay::Buffer input(pool, 2 * kHalfBytes, origin.get());
  const forebay::Buffer output(pool, 2 * kHalfBytes, origin.get());
  cudaEvent_t event = nullptr;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));

  // The graph swaps the halves of its input, one on each branch.
  cudaGraph_t graph = nullptr;
  CHECK(forebay_announce_capture(graph_pool.get(), origin.get()));
  CHECK(cudaStreamBeginCapture(Native(origin), cudaStreamCaptureModeGlobal));
  Order(origin, branch, event);
  CopyThroughScratch(pool, Floats(output), Floats(input) + kHalf, origin);
  CopyThroughScratch(pool, Floats(output) + kHalf, Floats(input), branch);
  Order(branch, origin, event);
  CHECK(cudaStreamEndCapture(Native(origin), &graph));
  CHECK(forebay_conclude_capture(graph_pool.get()));
  cudaGraphExec_t executable = nullptr;
  CHECK(cudaGraphInstantiate(&executable, graph, 0));
  CHECK(cudaGraphDestroy(graph));

  // An allocator that knew nothing of graphs would hand out the scratch blocks again here.
  const std::vector<float> song(kHalf, 1234);
  const forebay::Buffer canary = Upload(pool, song, origin);
  const forebay::Buffer branch_canary = Upload(pool, song, branch);

  for (const std::size_t period : {5, 7, 11}) {
    std::vector<float> values = SmallNumbers(2 * kHalf, period);
    Write(input, values, origin);
    CHECK(cudaGraphLaunch(executable, Native(origin)));
    std::rotate(values.begin(), values.begin() + kHalf, values.end());
    Expect(Download(output, origin) == values, "each replay to swap the halves");
  }
  Expect(Download(canary, origin) == song && Download(branch_canary, branch) == song,
         "the canaries to be intact");
  CHECK(cudaGraphExecDestroy(executable));
  CHECK(cudaEventDestroy(event));
  std::cout << "Three replays gave the right result and spared the canaries; the graph pool holds "
            << graph_pool.stats().reserved_bytes << " bytes\n";
}

}  // namespace

int main() { return RunExample(CaptureAndReplay); }
