// Throughput of two threads, with a stream and a core each, against one.
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <barrier>
#include <optional>
#include <thread>
#include <vector>

#include "bench/harness/measurements.h"
#include "bench/harness/stopwatch.h"

namespace forebay::bench {
namespace {

constexpr size_t kBytes = 4 << 10;
constexpr double kSampleNs = 1e6;  // for one thread; short enough to fall between preemptions
constexpr size_t kSamplesWanted = 9;
constexpr int kMostAttempts = 30;

std::vector<int> AllowedCores() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) Fail("cannot read the CPU affinity");
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

void PinThisThread(int core) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(core, &only);
  if (sched_setaffinity(0, sizeof only, &only) != 0) Fail("cannot pin a thread to a core");
}

int64_t Preemptions() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The calling thread and a partner. Both last as long as the process and keep their streams, as
// the threads of a real program would.
class ThreadPair {
 public:
  explicit ThreadPair(Subject& subject) : subject_(subject) {
    const std::vector<int> cores = AllowedCores();
    if (cores.size() < 2) Fail("needs two cores");
    for (Lane& lane : lanes_) lane.stream = subject.CreateStream();
    PinThisThread(cores[0]);
    const double trial_ns =
        FastestCpuNs([&] { RunPairs(subject, lanes_[0].stream, kBytes, 1000); });
    pairs_ = static_cast<size_t>(kSampleNs / trial_ns * 1000) + 1;
    std::thread([this, core = cores[1]] { RunPartner(core); }).detach();
  }

  // Empty if the machine was too busy for any sample to count.
  Figures Measure() {
    std::vector<double> one;
    std::vector<double> two;
    for (int attempt = 0; attempt < kMostAttempts && one.size() < kSamplesWanted; ++attempt) {
      const std::optional<double> alone = SampleAlone();
      const std::optional<double> together = SampleTogether();
      if (!alone || !together) continue;
      one.push_back(*alone);
      two.push_back(*together);
    }
    if (one.empty()) return {};
    return {{"one_thread_mpairs_per_s", Median(one)}, {"two_threads_mpairs_per_s", Median(two)}};
  }

 private:
  struct alignas(128) Lane {
    StreamHandle stream = nullptr;
    double start_ns = 0;
    double end_ns = 0;
    bool preempted = false;
  };

  void Run(Lane& lane) {
    const int64_t preemptions = Preemptions();
    lane.start_ns = NowNs(CLOCK_MONOTONIC);
    RunPairs(subject_, lane.stream, kBytes, pairs_);
    lane.end_ns = NowNs(CLOCK_MONOTONIC);
    lane.preempted = Preemptions() != preemptions;
  }

  void RunInStep(Lane& lane) {
    barrier_.arrive_and_wait();
    // Waking from a barrier takes a while, so spin until the other thread is awake too.
    const uint64_t both_awake = (awake_.fetch_add(1) | 1) + 1;
    while (awake_ < both_awake) {
    }
    Run(lane);
    barrier_.arrive_and_wait();
  }

  [[noreturn]] void RunPartner(int core) {
    PinThisThread(core);
    while (true) RunInStep(lanes_[1]);
  }

  std::optional<double> SampleAlone() {
    subject_.Synchronize();
    Run(lanes_[0]);
    if (lanes_[0].preempted) return std::nullopt;
    return MillionsPerSecond(pairs_, lanes_[0].end_ns - lanes_[0].start_ns);
  }

  // Threads that take turns never contend, so a sample counts only if they ran side by side.
  std::optional<double> SampleTogether() {
    subject_.Synchronize();
    RunInStep(lanes_[0]);
    const auto& [a, b] = lanes_;
    const auto [first_start, last_start] = std::minmax(a.start_ns, b.start_ns);
    if (a.preempted || b.preempted || last_start - first_start > kSampleNs / 20)
      return std::nullopt;
    return MillionsPerSecond(2 * pairs_, std::max(a.end_ns, b.end_ns) - first_start);
  }

  static double MillionsPerSecond(size_t pairs, double ns) {
    return static_cast<double>(pairs) / ns * 1e3;
  }

  std::array<Lane, 2> lanes_;
  Subject& subject_;
  size_t pairs_ = 0;
  std::barrier<> barrier_{2};
  std::atomic<uint64_t> awake_{0};
};

}  // namespace

Round TimeThreads(Subject& subject) {
  auto* threads = new ThreadPair(subject);  // never destroyed, since its partner never ends
  return [threads] { return threads->Measure(); };
}

}  // namespace forebay::bench
