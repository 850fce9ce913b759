// What a program in C loads with dlopen, and so has its C++ library out of the global scope.
#include <array>
#include <cstddef>
#include <new>
#include <vector>

#pragma GCC visibility push(default)
extern "C" {

// The dynamic linker allocates the array when a thread first uses it.
int TouchLargeThreadLocal() {
  static thread_local std::array<char, size_t{4} << 20> large;
  return ++large.back();
}

// Returns how often the new handler ran before bad_alloc was thrown.
int AskForTooMuch() {
  static int handled = 0;
  std::set_new_handler([] {
    if (++handled == 2) std::set_new_handler(nullptr);
  });
  try {
    const std::vector<char> impossible(size_t{1} << 60);
  } catch (const std::bad_alloc&) {
    return new (std::nothrow) char[size_t{1} << 60] == nullptr ? handled : -1;
  }
  return -1;
}

}  // extern "C"
#pragma GCC visibility pop
