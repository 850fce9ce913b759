#!/usr/bin/env bash
# Runs clang-tidy on the sources that need PyTorch's headers. Run scripts/test-torch.sh first.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

packages=$(compgen -G "${1:-.cache/torch-newest}/lib/python3*/site-packages") ||
  fail "PyTorch is not installed; run scripts/test-torch.sh"
flags=(-std=c++20 -fno-caret-diagnostics -I. -Iinclude -isystem "$packages/torch/include")
for folder in "$packages"/nvidia/*/include; do flags+=(-isystem "$folder"); done

heading "clang-tidy, with PyTorch's headers"
git ls-files 'python/forebay/torch/*.cpp' 'tests/python/torch/*.cpp' |
  xargs -P "$JOBS" -I{} "$CLANG_TIDY" --quiet {} -- "${flags[@]}"
