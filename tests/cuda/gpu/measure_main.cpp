#include <cstdio>
#include <exception>

#include "tests/cuda/gpu/measure.h"

int main(int argc, char** argv) {
  namespace cuda = forebay::cuda;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);  // a run that is cut short keeps its rows
  try {
    if (arguments == std::vector<std::string>{"pairs"}) {
      cuda::MeasurePairs();
    } else if (arguments == std::vector<std::string>{"prices"}) {
      cuda::MeasurePrices();
    } else if (arguments.size() == 2 && arguments[0] == "mapping") {
      cuda::MeasureMapping(arguments[1]);
    } else {
      std::fputs("usage: gpu_measure pairs | prices | mapping TRACE\n", stderr);
      return 2;
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_measure: %s\n", error.what());
    return 1;
  }
  return 0;
}
