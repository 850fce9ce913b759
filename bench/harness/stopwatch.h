#pragma once

#include <algorithm>
#include <ctime>
#include <limits>

namespace forebay::bench {

// The least that a round spends on each of its figures.
inline constexpr double kRoundNs = 40e6;

inline double NowNs(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

// The thread's own time, system calls included, which other load disturbs least.
template <class Work>
double CpuNs(Work&& work) {
  const double start = NowNs(CLOCK_THREAD_CPUTIME_ID);
  work();
  return NowNs(CLOCK_THREAD_CPUTIME_ID) - start;
}

// Repeats identical work for a round. Noise only ever adds time, so the fastest run is the truest.
template <class Work>
double FastestCpuNs(Work&& work) {
  double fastest = std::numeric_limits<double>::infinity();
  for (double spent = 0; spent < kRoundNs;) {
    const double elapsed = CpuNs(work);
    fastest = std::min(fastest, elapsed);
    spent += elapsed;
  }
  return fastest;
}

}  // namespace forebay::bench
