#!/usr/bin/env bash
# Builds a wheel that installs on any x86-64 Linux with glibc 2.28 or later, for every Python.
#
#   scripts/build-wheel.sh [FOLDER]    from the repository's root; the default is build/wheel
#
# It needs micromamba, to get conda-forge's toolchain. The libraries in the wheel hold abseil and the
# C++ library, and export neither.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

PLATFORM=manylinux_2_28_x86_64
TOOLCHAIN=$PWD/.cache/wheel-toolchain
PACKAGES=(gxx_linux-64=13 sysroot_linux-64=2.28 libabseil-static=20220623 nlohmann_json zlib
  cmake ninja patchelf python pip)

(($# <= 1)) || fail "usage: scripts/build-wheel.sh [FOLDER]"
[[ $(uname -m) == x86_64 ]] || fail "the toolchain is for x86-64; here, use: pip wheel ."
have micromamba || fail "please install micromamba"

if [[ ! -x $TOOLCHAIN/bin/auditwheel ]]; then
  rm -rf "$TOOLCHAIN"
  micromamba create --quiet --yes --prefix "$TOOLCHAIN" --override-channels --channel conda-forge \
    "${PACKAGES[@]}"
  "$TOOLCHAIN/bin/pip" install --quiet 'auditwheel>=6,<7'
fi
PATH=$TOOLCHAIN/bin:$PATH

unrepaired=$(mktemp -d)
trap 'rm -rf "$unrepaired"' EXIT

# The platform allows only the C++ library of GCC 8, which is older than C++20.
CC=x86_64-conda-linux-gnu-gcc CXX=x86_64-conda-linux-gnu-g++ LDFLAGS=-static-libstdc++ \
  CFLAGS='' CXXFLAGS='' CMAKE_BUILD_PARALLEL_LEVEL=$JOBS \
  pip wheel --no-deps --wheel-dir "$unrepaired" \
  --config-settings="cmake.define.CMAKE_PREFIX_PATH=$TOOLCHAIN" .
auditwheel repair --plat $PLATFORM --only-plat --wheel-dir "${1:-build/wheel}" "$unrepaired"/*.whl
