// The price of each virtual-memory call, by handle size, on an idle GPU and on a busy one.

#include <functional>

#include "tests/cuda/gpu/harness.h"
#include "tests/cuda/gpu/measure.h"

namespace forebay::cuda {
namespace {

// Keeps the GPU writing memory for some milliseconds: much longer than a call that does not wait.
class Load {
 public:
  void Start() {
    Check(gpu_.device().SynchronizeStream(stream_));
    for (int kernel = 0; kernel < kernels_; ++kernel)
      gpu_.WritePattern(buffer_, bytes_, 0, stream_);
  }
  bool Finished() { return Check(gpu_.device().QueryStream(stream_)); }

 private:
  Harness& gpu_ = Harness::Get();
  const int kernels_ = gpu_.is_stand_in() ? 1 : 100;
  const size_t bytes_ = gpu_.is_stand_in() ? kMiB : 256 * kMiB;
  void* buffer_ = ToPointer(Check(gpu_.device().Allocate(bytes_)));
  Stream stream_ = Check(gpu_.device().CreateStream(0));
};

struct Step {
  const char* name;
  std::function<void()> call;
  std::vector<double> microseconds{};
  int outlasted_load = 0;
};

// The life of a handle that is also mapped into a view.
class HandleLife {
 public:
  explicit HandleLife(size_t bytes) : bytes_(bytes) {}

  void Run(Load* load) {
    for (Step& step : steps) {
      if (load != nullptr) load->Start();
      step.microseconds.push_back(Microseconds(step.call));
      if (load != nullptr && load->Finished()) ++step.outlasted_load;
    }
  }

  std::vector<Step> steps = {
      {"reserve", [this] { base_ = Check(memory_.Reserve(2 * bytes_)); }},
      {"create", [this] { handle_ = Check(memory_.Create(bytes_)); }},
      {"map", [this] { Check(memory_.Map(Slot(0), handle_)); }},
      {"access", [this] { Check(memory_.SetAccess(Slot(0))); }},
      {"map 2", [this] { Check(memory_.Map(Slot(1), handle_)); }},
      {"access 2", [this] { Check(memory_.SetAccess(Slot(1))); }},
      {"unmap 2", [this] { Check(memory_.Unmap(Slot(1))); }},
      {"unmap", [this] { Check(memory_.Unmap(Slot(0))); }},
      {"release", [this] { Check(memory_.Release(handle_)); }},
      {"unreserve", [this] { Check(memory_.Unreserve({base_, base_ + 2 * bytes_})); }},
  };

 private:
  Range Slot(size_t index) const { return {base_ + index * bytes_, base_ + (index + 1) * bytes_}; }

  VirtualMemory& memory_ = *Check(Harness::Get().device().virtual_memory());
  const size_t bytes_;
  Address base_ = 0;
  VirtualMemory::Handle handle_{};
};

void PrintTable(const char* title, Load* load) {
  const int repeats = Harness::Get().is_stand_in() ? 1 : 21;
  const size_t smallest = Harness::Get().device().traits().granularity;

  absl::PrintF("\n%s\n%5s", title, "MiB");
  HandleLife warm_up(smallest);
  warm_up.Run(load);
  for (const Step& step : warm_up.steps) absl::PrintF(" %10s ", step.name);
  absl::PrintF("\n");

  for (size_t bytes = std::max(smallest, 2 * kMiB); bytes <= 256 * kMiB; bytes *= 2) {
    HandleLife life(bytes);
    for (int repeat = 0; repeat < repeats; ++repeat) life.Run(load);
    absl::PrintF("%5d", bytes / kMiB);
    for (const Step& step : life.steps) {
      absl::PrintF(" %10.1f%c", Median(step.microseconds),
                   2 * step.outlasted_load > repeats ? '*' : ' ');
    }
    absl::PrintF("\n");
  }
}

}  // namespace

void MeasurePrices() {
  absl::PrintF(
      "Median microseconds per call. \"2\" is a second mapping of the handle, as in a view.\n");
  PrintTable("Idle GPU", nullptr);
  Load load;
  PrintTable("Busy GPU (*: the call usually returned only after the queued kernels had run)",
             &load);
  Check(Harness::Get().device().Synchronize());
}

}  // namespace forebay::cuda
