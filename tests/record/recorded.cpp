// A program that knows nothing of recording. Usage: recorded SCENE
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string_view>
#include <thread>
#include <vector>

#include "forebay/events.h"
#include "forebay/forebay.hpp"

namespace {

using forebay::Buffer;
using forebay::Check;
using forebay::Device;
using forebay::Pool;

constexpr size_t kMiB = size_t{1} << 20;

Buffer LoadWeights(const Pool& pool) {
  const forebay::ScopedTag tag("weights, \"old\"");
  return {pool, 5 * kMiB};
}

void Churn(const Pool& pool, int pairs, size_t bytes) {
  for (int pair = 0; pair < pairs; ++pair) Buffer(pool, bytes).size();
}

void TwoStreams(Device device, const Pool& pool) {
  const forebay::Stream copy(device);
  const Buffer weights = LoadWeights(pool);
  Buffer input(pool, 1000, copy.get());
  input.record_stream(nullptr);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  Buffer(pool, 77).free_on(copy.get());
  Buffer(Pool(Device("host")), 123).size();
}

// Each thread goes round the ring several times.
void Threads(const Pool& pool) {
  std::vector<std::jthread> threads;
  for (size_t index = 1; index <= 3; ++index)
    threads.emplace_back(Churn, std::cref(pool), 70'000, index);
}

// The host is used in the first step alone. At the end come more empty steps than the ring holds.
void Steps(const Pool& pool) {
  Buffer(Pool(Device("host")), 123).size();
  for (size_t step = 1; step <= 3; ++step) {
    Buffer(pool, step).size();
    forebay_step();
  }
  for (int idle = 0; idle < 100'000; ++idle) forebay_step();
  Check(forebay_dump_flight("asked"));
}

void RunOut(const Pool& pool) {
  const Buffer weights = LoadWeights(pool);
  Buffer early(pool, 3 * kMiB);
  Churn(pool, 1000, 10);
  early = Buffer(pool, 20);
  void* pointer = nullptr;
  if (forebay_allocate(pool.get(), 60 * kMiB, nullptr, &pointer) == FOREBAY_OUT_OF_MEMORY)
    raise(SIGKILL);
}

// With a limit of 32 MiB, 26 MiB of the batch overflow, and 2 MiB more for each small block. The
// flight recording is taken while the batch is live.
void Spike(Device device, const Pool& pool) {
  const Buffer weights(pool, 20 * kMiB);
  Churn(pool, 1, 10);
  {
    const Buffer batch(pool, 38 * kMiB);
    Churn(pool, 100, 10);
    Check(forebay_dump_flight("asked"));
  }
  Check(forebay_device_synchronize(device.get()));
  Churn(pool, 10, 10);
}

void Family() {
  const Pool pool(Device("host"));
  Churn(pool, 1, 1);
  for (const bool allocates : {true, false}) {
    if (fork() == 0) {
      if (allocates) Churn(pool, 1, 2);
      std::exit(0);
    }
    wait(nullptr);
  }
  Churn(pool, 1, 3);
}

// Nothing may be written to the file that takes the recorder's descriptor, if it has one.
void CloseAll(const Pool& pool) {
  Churn(pool, 1, 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  for (int descriptor = 3; descriptor < 100; ++descriptor) close(descriptor);
  std::fopen("own", "we");
  if (chdir("/") == 0) Churn(pool, 1, 2);
}

// The writer falls asleep, and then finds no descriptor for a while.
void Interrupted(const Pool& pool) {
  Churn(pool, 1, 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(1500));
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  const rlimit none{0, limit.rlim_max};
  setrlimit(RLIMIT_NOFILE, &none);
  Churn(pool, 1, 2);
  std::this_thread::sleep_for(std::chrono::milliseconds(200));
  setrlimit(RLIMIT_NOFILE, &limit);
  Churn(pool, 1, 3);
  syscall(SYS_exit, 0);  // as pthread_exit does: the process lasts while any thread does
}

int Play(std::string_view scene) {
  const Device device("sim");
  if (scene == "family") Family();
  const Pool pool(device);
  if (scene == "two_streams") TwoStreams(device, pool);
  if (scene == "threads") Threads(pool);
  if (scene == "steps") Steps(pool);
  if (scene == "run_out") RunOut(pool);
  if (scene == "spike") Spike(device, pool);
  if (scene == "close_all") CloseAll(pool);
  if (scene == "interrupted") Interrupted(pool);
  if (scene == "brief") Churn(pool, 10, 1);
  if (scene == "endless") Churn(pool, INT32_MAX, 1);
  if (scene == "full_disk") {
    Churn(pool, 200'000, 1);
    return forebay_dump_flight("asked") == FOREBAY_UNAVAILABLE ? 0 : 1;
  }
  if (scene == "run_out_after_a_full_disk") {
    Churn(pool, 200'000, 1);
    Buffer(pool, size_t{1} << 41).size();
  }
  if (scene == "ask") {
    const Buffer weights = LoadWeights(pool);
    Check(forebay_dump_flight("asked"));
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return Play(argv[argc - 1]);
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
