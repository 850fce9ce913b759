#!/usr/bin/env bash
# Installs the peers, builds the benchmarks in build/bench and runs them. See docs/benchmarks.md.
#
#   scripts/bench.sh [--help | OPTION...]
#
#   FOREBAY_BENCH_PEERS     where the peers are, or go; the default is .cache/peers
#   FOREBAY_BENCH_INSTALL   which to install if absent; the default is "cuda torch rmm tf"
caller_dir=$PWD
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

BUILD=$PWD/build/bench
PEERS=${FOREBAY_BENCH_PEERS:-$PWD/.cache/peers}
[[ $PEERS == /* ]] || PEERS=$caller_dir/$PEERS

# PyTorch's dependencies run to gigabytes, and its allocator needs only the CUDA runtime of them.
# That runtime's major version must be the one PyTorch was built with.
declare -A PACKAGES=(
  [cuda]="--no-deps cuda-cudart_linux-64=13.0 cuda-cudart-dev_linux-64=13.0
          cuda-crt-dev_linux-64=13.0 cuda-cccl_linux-64=13.0"
  [torch]="--no-deps libtorch=2.10.0=cuda130* libstdcxx libgcc"
  [rmm]="--no-deps librmm=22.06 spdlog=1.10"
  [tf]="libtensorflow_cc=2.19.1=cpu*"
)

install_peer() {
  local name=$1 packages
  [[ -v PACKAGES[$name] ]] || fail "FOREBAY_BENCH_INSTALL: $name is not among ${!PACKAGES[*]}"
  [[ ! -e $PEERS/$name ]] || return 0
  if ! have micromamba; then
    echo "Not installing $name: that needs micromamba"
    return 0
  fi
  echo "Installing $name in $PEERS"
  read -ra packages <<<"${PACKAGES[$name]//$'\n'/}"
  if ! CONDA_OVERRIDE_CUDA=13.0 micromamba create --quiet --yes --prefix "$PEERS/$name" \
    --override-channels --channel conda-forge "${packages[@]}"; then
    echo "Could not install $name"
    rm -rf "${PEERS:?}/$name"
  fi
}

prepare() {
  local name
  scripts/setup.sh build
  for name in ${FOREBAY_BENCH_INSTALL-cuda torch rmm tf}; do install_peer "$name"; done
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
