// What the CUDA examples share: checking statuses, and moving vectors to and from the GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <forebay/forebay.hpp>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

// Every library here reports success as 0. Each example defines NameOf for its library's statuses.
#define CHECK(call)                                                              \
  do {                                                                           \
    if (const auto status = (call); status != 0) {                               \
      throw std::runtime_error(std::string(#call " failed: ") + NameOf(status)); \
    }                                                                            \
  } while (false)

#define NAME_CASE(enumerator) \
  case enumerator:            \
    return #enumerator

inline std::string NameOf(cudaError_t status) { return cudaGetErrorName(status); }
inline std::string NameOf(forebay_status status) {
  return std::string(forebay_status_name(status)) + ": " + forebay_last_error();
}

inline void Expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string("wrong result: expected ") + what);
}

inline cudaStream_t Native(const forebay::Stream& stream) {
  return static_cast<cudaStream_t>(stream.get());
}

inline float* Floats(const forebay::Buffer& buffer) { return static_cast<float*>(buffer.data()); }

// Small whole numbers, whose sums and products are exact in every precision that a library may use.
inline std::vector<float> SmallNumbers(std::size_t count, std::size_t period) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % period) - 2;
  return values;
}

inline void Write(const forebay::Buffer& buffer, const std::vector<float>& values,
                  const forebay::Stream& stream) {
  CHECK(cudaMemcpyAsync(buffer.data(), values.data(), buffer.size(), cudaMemcpyHostToDevice,
                        Native(stream)));
  stream.synchronize();
}

inline forebay::Buffer Upload(const forebay::Pool& pool, const std::vector<float>& values,
                              const forebay::Stream& stream) {
  forebay::Buffer buffer(pool, values.size() * sizeof(float), stream.get());
  Write(buffer, values, stream);
  return buffer;
}

inline std::vector<float> Download(const forebay::Buffer& buffer, const forebay::Stream& stream) {
  std::vector<float> values(buffer.size() / sizeof(float));
  CHECK(cudaMemcpyAsync(values.data(), buffer.data(), buffer.size(), cudaMemcpyDeviceToHost,
                        Native(stream)));
  stream.synchronize();
  return values;
}

// Runs an example on the first GPU, and gives the exit status.
inline int RunExample(void (*example)(forebay::Device gpu)) {
  try {
    CHECK(cudaSetDevice(0));
    example(forebay::Device("cuda:0"));
    return 0;
  } catch (const forebay::Error& error) {
    std::cerr << forebay_status_name(error.status()) << ": " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  return 1;
}
