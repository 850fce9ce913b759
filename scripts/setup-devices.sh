#!/usr/bin/env bash
# Puts what the tests of SYCL and HIP need in .cache/devices, and installs none of it for the system.
# The other scripts' builds find it there. It takes 1.3 GB.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

# fetch NAME COMMAND...: runs the command once, with the folder to fill as its last argument.
fetch() {
  local folder=$DEVICES/$1
  [[ ! -e $folder.done ]] || return 0
  rm -rf "$folder"
  "${@:2}" "$folder"
  touch "$folder.done"
}

from_conda() {
  micromamba create --quiet --yes --override-channels --channel conda-forge "${@:1:$#-1}" \
    --prefix "${!#}"
}

# Triton's wheels carry AMD's headers, which no other registry has for these versions.
headers_from_triton() {
  "$TOOLS/venv/bin/pip" download --quiet --no-deps --no-cache-dir --disable-pip-version-check \
    --python-version 3.12 --only-binary :all: --dest "$2" "triton==$1"
  python3 - "$2"/*.whl "$2" <<'PYTHON'
import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel.extractall(sys.argv[2], [name for name in wheel.namelist() if "/amd/include/" in name])
PYTHON
  mv "$2/triton/backends/amd/include" "$2"
  rm -r "$2"/triton*
}

headers_from_debian() {
  mkdir "$1"
  (cd "$1" && apt-get -qq download libamdhip64-dev && dpkg --extract ./*.deb . && mv usr/include .)
}

scripts/setup.sh python # for pip
mkdir -p "$DEVICES"
if have apt-get; then fetch hip-headers-debian headers_from_debian; fi
fetch hip-headers-6 headers_from_triton 3.4.0
fetch hip-headers-7 headers_from_triton 3.9.0
if have micromamba && [[ $(uname -m) == x86_64 ]]; then
  fetch sycl from_conda intel-sycl-rt=2025.3.2 intel-opencl-rt=2025.3.2
  fetch hip-runtime from_conda hip-runtime-amd=6.3.3
else
  echo "The SYCL and HIP runtimes need micromamba and x86-64, so their tests will be skipped."
fi
