#!/usr/bin/env bash
# Builds build/bin/forebay, build/lib/libforebay.so, the interposer's libraries beside it, and the
# native part of the Python package.
#
#   scripts/build.sh [CMAKE_ARGUMENT...]
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh build
configure build --log-level=WARNING "$@"
cmake --build build --parallel "$JOBS" --target forebay forebay_cli forebay_python
