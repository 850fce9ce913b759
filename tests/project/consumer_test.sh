#!/usr/bin/env bash
# Uses Forebay as another project would, from a folder outside the checkout.
#
#   consumer_test.sh command|find_package|pkg_config|fetch_content BUILD_DIR
set -euo pipefail
build=$2
checkout=$(cd "$(dirname "$0")/../.." && pwd)
cmake=${CMAKE:-cmake}
SKIPPED=77

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$checkout"/tests/project/consumer/* "$checkout"/examples/*.{c,cpp} "$work"
cd "$work"
unset LD_LIBRARY_PATH CMAKE_BUILD_TYPE

# The installation is moved before it is used, so every path in it must be relative.
install_and_move() {
  "$cmake" --install "$build" --prefix "$work/first"
  mv first prefix
}

build_and_run() {
  "$cmake" -S . -B out "$@"
  "$cmake" --build out
  out/two_streams
  out/buffers
}

test_command() {
  install_and_move
  prefix/bin/forebay devices
  ldd prefix/bin/forebay | grep "libforebay.* => $work/prefix/"
  prefix/bin/forebay run --host --summary -- dd if=/dev/zero of=/dev/null bs=2M count=1 2>&1 |
    grep "1 allocation"
}

test_find_package() {
  install_and_move
  build_and_run -DCMAKE_PREFIX_PATH="$work/prefix"
}

test_pkg_config() {
  local flags
  install_and_move
  PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name forebay.pc)")
  export PKG_CONFIG_PATH
  read -ra flags <<<"$(pkg-config --cflags --libs forebay)"
  "${CC:-cc}" two_streams.c "${flags[@]}" -o two_streams
  LD_LIBRARY_PATH=$(pkg-config --variable=libdir forebay) ./two_streams
}

# This builds the latest commit, not the working tree.
test_fetch_content() {
  if [[ ! -e $checkout/.git ]]; then
    echo "skipped: $checkout is not a git checkout, so there is no URL to fetch"
    exit $SKIPPED
  fi
  build_and_run -DFOREBAY_URL="file://$checkout" -DFOREBAY_COMMIT="$(git -C "$checkout" rev-parse HEAD)"
}

"test_$1"
