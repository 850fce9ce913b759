#!/usr/bin/env bash
# Builds what the Python package needs, and runs its tests. They need no GPU.
#
#   scripts/test-python.sh [PYTEST_ARGUMENT...]    for example tests/python/test_numpy.py -k zeros
#
# They run in an environment in .cache, with NumPy, CuPy, Numba and RMM, unless PYTHON names another
# interpreter. A test that lacks its framework is skipped. BUILD names CMake's folder.
# --installed tests the package that pip installed for PYTHON, and --gpu uses the real driver.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

BUILD=${BUILD:-build}

scripts/setup.sh test
configure "$BUILD" --log-level=WARNING -DFOREBAY_BUILD_TESTS=ON >/dev/null
cmake --build "$BUILD" --parallel "$JOBS" --target forebay_cli forebay_python forebay_stand_in \
  forebay_stand_in_hip7 forebay_stand_in_xla
if [[ ! -v PYTHON ]]; then
  scripts/setup.sh python
  PYTHON=$TOOLS/venv/bin/python
fi
"$PYTHON" -m pytest --build="$BUILD" "$@"
