// What every fuzz target shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>

// Each target defines this. libFuzzer or replay_main.cpp calls it, once for each input.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

// A property that holds for every input. Unlike assert, it is in every build.
#define FUZZ_CHECK(...) \
  ((__VA_ARGS__) ? void() : ::forebay::fuzz::Fail(__FILE__, __LINE__, #__VA_ARGS__))

namespace forebay::fuzz {

[[noreturn]] inline void Fail(const char* file, int line, const char* property) {
  std::fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, property);
  std::abort();
}

// Whether a message says something, on one line, and is safe to show on a terminal.
template <class Text>
bool IsPlainLine(const Text& message) {
  for (const char c : message) {
    if (c < ' ' || c > '~') return false;
  }
  return !message.empty();
}

}  // namespace forebay::fuzz
