// Time per warm allocation and free on sim, with and without recording. Usage: bench_recording DIR
//
// A recording is for good, so each round of each way has a process of its own. Rounds are long
// enough for the file's writer to be the limit, if it is.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <string>

#include "forebay/forebay.hpp"

namespace {

constexpr int kRounds = 9;

struct Way {
  const char* options;
  int pairs;
};

constexpr std::array kWays = {Way{"", 2'000'000}, Way{"record=bench", 2'000'000},
                              Way{"flight=bench", 2'000'000},
                              Way{"record=bench,record_stacks=on", 50'000}};

double NanosecondsPerPair(const Way& way, size_t bytes) {
  const forebay::Device device("sim");
  forebay::Check(forebay_configure(device.get(), way.options));
  const forebay::Pool pool(device);
  const auto run = [&](int pairs) {
    const auto start = std::chrono::steady_clock::now();
    for (int pair = 0; pair < pairs; ++pair) {
      void* pointer = nullptr;
      forebay::Check(forebay_allocate(pool.get(), bytes, nullptr, &pointer));
      forebay::Check(forebay_free(pointer));
    }
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start) /
           pairs;
  };
  run(way.pairs / 10);
  return run(way.pairs).count();
}

void Compare(size_t bytes, const std::filesystem::path& scratch) {
  using Times = std::array<std::array<double, kRounds>, kWays.size()>;
  auto& times =
      *new (mmap(nullptr, sizeof(Times), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
          Times{};
  for (int round = 0; round < kRounds; ++round) {
    for (size_t way = 0; way < kWays.size(); ++way) {
      std::filesystem::create_directory(scratch);
      if (fork() == 0) {
        std::filesystem::current_path(scratch);
        times[way][round] = NanosecondsPerPair(kWays[way], bytes);
        _exit(0);
      }
      wait(nullptr);
      std::filesystem::remove_all(scratch);
    }
  }
  for (auto& rounds : times) std::ranges::sort(rounds);
  for (size_t way = 0; way < kWays.size(); ++way) {
    const double median = times[way][kRounds / 2];
    std::printf("%8zu bytes  %-30s %8.1f ns  %6.2f x\n", bytes,
                way == 0 ? "unrecorded" : kWays[way].options, median,
                median / times[0][kRounds / 2]);
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): the message of an uncaught one serves
int main(int argc, char** argv) {
  const std::filesystem::path folder = argc > 1 ? argv[1] : ".";
  for (const size_t bytes : {size_t{4} << 10, size_t{4} << 20}) {
    Compare(bytes, folder / ("forebay-bench-" + std::to_string(getpid())));
  }
}
