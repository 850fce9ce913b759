// How long a trivial program takes from its start to its end, with and without the interposer.
//
// Usage: bench_startup [ROUNDS]. The ways take turns, so that other load falls on each alike.
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr char kProgram[] = "/bin/true";

struct Way {
  const char* name;
  std::vector<const char*> words;
  const char* variable;  // the whole environment, or null
  std::vector<double> microseconds{};
};

double TimeOneRun(const Way& way) {
  std::vector<const char*> words = way.words;
  words.push_back(nullptr);
  const char* environment[] = {way.variable, nullptr};
  const auto started = std::chrono::steady_clock::now();
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, words[0], nullptr, nullptr, const_cast<char**>(words.data()),
                  const_cast<char**>(environment)) == 0) {
    waitpid(child, &status, 0);
  }
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - started;
  if (status != 0) {
    std::fprintf(stderr, "%s failed\n", way.name);
    std::exit(1);
  }
  return time.count();
}

double MedianOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace

int main(int argc, char** argv) {
  const size_t rounds = argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 1000;
  if (argc > 2 || rounds == 0) {
    std::fputs("usage: bench_startup [ROUNDS]\n", stderr);
    return 2;
  }
  std::vector<Way> ways = {
      {"Plain", {kProgram}, nullptr},
      {"`LD_PRELOAD`, an empty library", {kProgram}, "LD_PRELOAD=" EMPTY_LIBRARY},
      {"`LD_PRELOAD`, the GPU's library", {kProgram}, "LD_PRELOAD=" GPU_LIBRARY},
      {"`LD_PRELOAD`, the host's library", {kProgram}, "LD_PRELOAD=" HOST_LIBRARY},
      {"`LD_PRELOAD`, both", {kProgram}, "LD_PRELOAD=" HOST_LIBRARY ":" GPU_LIBRARY},
      {"`forebay run --host`", {COMMAND, "run", "--host", kProgram}, nullptr},
  };
  for (size_t round = 0; round < rounds; ++round) {
    for (Way& way : ways) {
      TimeOneRun(way);  // or each would pay for the caches that the one before it has emptied
      way.microseconds.push_back(TimeOneRun(way));
    }
  }
  std::printf("| `%s` | Median, µs | Over plain |\n|---|--:|--:|\n", kProgram);
  for (const Way& way : ways) {
    const double median = MedianOf(way.microseconds);
    std::printf("| %s | %.0f | %.2f x |\n", way.name, median,
                median / MedianOf(ways[0].microseconds));
  }
}
