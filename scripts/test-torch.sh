#!/usr/bin/env bash
# Installs a CUDA build of PyTorch in .cache, and runs the PyTorch tests with it. It needs no GPU.
#
#   scripts/test-torch.sh [RELEASE...]    for example 2.10 2.11; the default is the newest
#
# The newest takes 4 GB of disk, and any other, which comes with all its dependencies, about 7.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh python # which makes sure of the venv module too
unset PYTHONDONTWRITEBYTECODE # or each of many processes compiles PyTorch's modules again

for release in "${@:-newest}"; do
  [[ $release =~ ^(newest|[0-9]+\.[0-9]+)$ ]] || fail "a release looks like 2.10, not '$release'"
  heading "PyTorch, $release"
  venv=$PWD/.cache/torch-$release
  [[ -x $venv/bin/python ]] || python3 -m venv --without-pip "$venv"
  install=("$TOOLS/venv/bin/pip" --python "$venv/bin/python" install --quiet --no-compile
    --no-cache-dir --disable-pip-version-check)
  "${install[@]}" --requirement tests/python/requirements.txt
  if [[ $release == newest ]]; then
    "${install[@]}" --no-deps --requirement tests/python/torch/requirements.txt
  else
    "${install[@]}" "torch==$release.*"
  fi
  PYTHON=$venv/bin/python scripts/test-python.sh tests/python/torch
done
