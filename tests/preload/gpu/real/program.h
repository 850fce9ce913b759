// What the programs here share. They know nothing of Forebay. Results go to the standard output,
// which must be the same with and without it, and times to the standard error.
#pragma once

#include <cuda_runtime.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;

inline void Require(bool holds, const char* what, const char* why, int line) {
  if (holds) return;
  std::printf("line %d: %s: %s\n", line, what, why);
  std::exit(1);
}

inline void Check(cudaError_t result, const char* call, int line) {
  Require(result == cudaSuccess, call, cudaGetErrorName(result), line);
}

inline void Show(cudaError_t result, const char* call) {
  std::printf("%s: %s\n", call, cudaGetErrorName(result));
  cudaGetLastError();
}

#define REQUIRE(condition) Require(condition, #condition, "false", __LINE__)
#define CHECK(call) Check(call, #call, __LINE__)
// For a call whose right answer is whatever the driver alone gives.
#define SHOW(call) Show(call, #call)

// After one round to warm up.
template <class Body>
void Time(const char* what, int rounds, Body body) {
  body();
  CHECK(cudaDeviceSynchronize());
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < rounds; ++i) body();
  CHECK(cudaDeviceSynchronize());
  const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
  std::fprintf(stderr, "time: %s: %.2f us\n", what, time.count() / rounds);
}
