// Lets jemalloc cut small messages from a pool's memory. Usage: jemalloc_arena [GPU], such as
// cuda:0, for that GPU's pinned memory.
#include <cstring>
#include <forebay/jemalloc.hpp>
#include <iostream>

int main(int argc, char** argv) try {
  const forebay::Pool pool = argc > 1
                                 ? forebay::Pool(forebay::Device(argv[1]), FOREBAY_PINNED_MEMORY)
                                 : forebay::Pool(forebay::Device("host"));
  const forebay::JemallocArena arena(pool);

  for (int i = 0; i < 10'000; ++i) {
    void* const message = mallocx(200, arena.flags());
    if (message == nullptr) throw std::bad_alloc();
    std::memset(message, i, 200);
  }
  std::cout << "10000 messages in " << pool.stats().live_blocks << " blocks\n";
  // The arena takes its messages with it; dallocx(message, arena.flags()) frees one sooner.
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
