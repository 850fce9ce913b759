#!/usr/bin/env bash
# Builds and runs the tests. They need no GPU.
#
#   scripts/test.sh [CTEST_ARGUMENT...]    for example -R Buddy, or -LE slow
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh test
configure build -DFOREBAY_BUILD_TESTS=ON
cmake --build build --parallel "$JOBS"
run_tests build "$@"
