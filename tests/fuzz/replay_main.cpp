// Stands in for libFuzzer: gives a target each file in a folder, once.
#include <glob.h>

#include <fstream>
#include <iterator>
#include <string>
#include <vector>

#include "tests/fuzz/fuzz.h"

int main(int argc, char** argv) {
  glob_t inputs{};
  if (argc != 2 || glob((std::string(argv[1]) + "/*").c_str(), 0, nullptr, &inputs) != 0) {
    std::fprintf(stderr, "usage: %s FOLDER, which must hold at least one input\n", argv[0]);
    return 2;
  }
  for (size_t i = 0; i < inputs.gl_pathc; ++i) {
    std::fprintf(stderr, "%s\n", inputs.gl_pathv[i]);
    std::ifstream file(inputs.gl_pathv[i], std::ios::binary);
    FUZZ_CHECK(file.is_open());
    const std::vector<uint8_t> input(std::istreambuf_iterator<char>(file), {});
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
  globfree(&inputs);
}
