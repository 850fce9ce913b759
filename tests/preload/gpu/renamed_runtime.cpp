// A HIP runtime under a name that Forebay does not know, as a wheel may carry, with its user.
#include <cstddef>
#include <cstdio>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int hipMalloc(void** pointer, size_t bytes);

#if defined(IS_THE_RUNTIME)
int hipMalloc(void** /*pointer*/, size_t bytes) { return static_cast<int>(bytes); }
#else
extern "C" [[gnu::visibility("default")]] void RunExtension() {
  std::printf("The runtime answered %d\n", hipMalloc(nullptr, 1234));
}
#endif
