// The GPU check's measurements. Each prints its results, and throws if a call fails.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <vector>

namespace forebay::cuda {

void MeasurePairs();
void MeasurePrices();
void MeasureMapping(const std::string& trace_path);

template <class Work>
double Microseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

inline double Median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace forebay::cuda
