#!/usr/bin/env bash
# Installs the peers, builds the benchmarks and runs them. See docs/benchmarks.md.
#
#   scripts/bench.sh [--help | OPTION...]
#
#   FOREBAY_BENCH_BUILD     the build folder, which becomes a release build; the default is
#                           build/benchmarks
#   FOREBAY_BENCH_PEERS     where the peers are, or go; the default is .cache/peers
#   FOREBAY_BENCH_INSTALL   which to install; the default is "cuda torch rmm paddle tf"
#   FOREBAY_CONF            Forebay's options
#
# pip installs PyTorch, RMM and Paddle from their makers' wheels, and micromamba installs CUDA's
# headers and XLA from conda-forge. jemalloc and valgrind are the system's.
# The GPU peers' memory figures and counts are kept until their program or the trace changes.
# Each allocator is also a program of its own, which suits a profiler. From the build folder:
#
#   perf record bin/bench_forebay time-trace --trace ../../traces/gpt2-train.csv.gz --rounds 100
#   valgrind --tool=callgrind '--toggle-collect=*RunPairs*' bin/bench_forebay pairs --count 100000
#   bin/bench_micro    # single paths: aligned, bare, shared between streams, and each fit
caller_dir=$PWD
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# Not build/bench, which is where a build in build/ keeps the files of bench/.
BUILD=${FOREBAY_BENCH_BUILD:-$PWD/build/benchmarks}
[[ $BUILD == /* ]] || BUILD=$caller_dir/$BUILD
PEERS=${FOREBAY_BENCH_PEERS:-$PWD/.cache/peers}
[[ $PEERS == /* ]] || PEERS=$caller_dir/$PEERS

prepare() {
  local name
  scripts/setup.sh build
  for name in ${FOREBAY_BENCH_INSTALL-cuda torch rmm paddle tf}; do
    bench/install-peer.sh "$PEERS" "$name"
  done
  configure "$BUILD" --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DFOREBAY_BUILD_BENCH=ON \
    -DFOREBAY_BENCH_PEERS="$PEERS"
  cmake --build "$BUILD" --parallel "$JOBS" --target bench forebay_cli
}

# Only the chart needs more than the standard library.
use_python_with_matplotlib() {
  local venv=$PWD/.cache/bench-venv
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --disable-pip-version-check --requirement bench/requirements.txt
  python=$venv/bin/python
}

python=python3
have $python || fail "please install Python 3.10 or later"
[[ " $* " =~ \ (-h|--help|--load)[\ =] ]] || prepare >&2
[[ " $* " != *" --publish "* ]] || use_python_with_matplotlib >&2

export PYTHONPATH=$PWD
cd "$caller_dir"
exec "$python" -m bench.runner --build "$BUILD" "$@"
