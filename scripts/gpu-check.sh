#!/usr/bin/env bash
# Runs all that needs a real GPU, from a bundle that needs no network. See docs/gpu-check.md.
#
#   scripts/gpu-check.sh bundle [--from BUILD_DIR]    make the bundle; with --from, build nothing
#   scripts/gpu-check.sh [GROUP...]                   run those groups, or all of them
#
#   --list          name the groups
#   --bundle DIR    where the bundle is (default: build/gpu-bundle)
#   --out DIR       where each group's output is kept (default: $OUT, else results/ in the bundle)
#   --stand-in      use the stand-in driver even if there is a GPU
#
# The bundle holds a copy of this script, so the script sources no other.
set -euo pipefail

# ---- Groups ----
# To add one, write a function group_NAME with a comment on its first line. It runs in the bundle's
# folder, with bin/ on PATH, and fails if any of its commands does. It may end by calling skip.

group_conformance() { # the rules of the device interface, and what it assumes of CUDA's streams
  forebay devices
  forebay check-device cuda --hang_seconds 60
  run_tests 'CudaStreams.*'
}

group_reuse() { # cross-stream reuse under kernels, and a control that must show corruption
  run_tests 'CrossStream*'
}

group_pairs() { # time per allocation and free, beside cudaMalloc and cudaMallocAsync
  gpu_measure pairs
}

group_prices() { # each virtual-memory call by handle size, on an idle and on a busy GPU
  gpu_measure prices
}

group_views() { # kernels write and read through views
  run_tests 'Views.*'
}

group_traces() { # the traces under a limit, beside PyTorch's two modes
  local options=()
  if $stand_in || ! python3 -c 'import torch; assert torch.cuda.is_available()'; then
    echo "Skipping PyTorch: it needs a real GPU, and a CUDA build that python3 can import."
    options=(--without-torch)
  fi
  python3 replay_beside_torch.py "${options[@]}" "${traces[@]}"
}

group_mapping() { # the wall time of mapping on those replays, beside sim's estimate
  local trace status=0
  for trace in "${traces[@]}"; do gpu_measure mapping "$trace" || status=1; done
  return $status
}

group_pools() { # graphs, sleep, sharing, peers, and pinned and managed memory
  FOREBAY_EXPECT_CUDA=1 run_tests '*/cuda*' pools_test # without it, no GPU means skipped tests
}

group_debug() { # debug mode finds a program's bugs, alone and under compute-sanitizer
  if ! $stand_in; then export FOREBAY_REAL_GPU=1; fi
  FOREBAY_FAULTY=bin/faulty python3 debug_test.py -v OnCuda Nvtx
}

group_examples() { # cuBLAS, cuDNN, cuRAND, NCCL and a captured graph, on Forebay's memory
  local example missing ran=false status=0
  if $stand_in; then skip "the stand-in driver cannot carry the real CUDA runtime"; fi
  LD_LIBRARY_PATH+=$(nvidia_library_folders)
  for example in examples/*; do
    [[ -f $example && -x $example ]] || continue
    missing=$(ldd "$example" | awk '/=> not found/ {printf " %s", $1}')
    if [[ -n $missing ]]; then
      echo "Skipping $example: neither Python's packages nor a CUDA toolkit has$missing."
      continue
    fi
    echo "-- $example"
    ran=true
    timeout 90 "$example" || { echo "$example failed with status $?" && status=1; }
  done
  $ran || skip "the bundle was made with no CUDA toolkit, or no example has its libraries"
  return $status
}

group_python() { # the Python package, with NumPy, CuPy, Numba, RMM and DLPack
  local options=(--gpu)
  if $stand_in; then options=(); fi
  python3 -c 'import numpy, pytest' 2>/dev/null || skip "python3 lacks NumPy or pytest"
  python3 -m pytest --build="$PWD" "${options[@]}" --ignore=tests/python/torch tests/python
}

group_torch() { # PyTorch's statistics, limits, streams, graphs, pools, snapshots and sharing
  local status=0
  require_torch
  torch_cases python3 -m unittest -v cuda_cases.{memory,streams,pools,from_cpp,sharing.Sharing} \
    cuda_cases.graphs.{Graphs,Trees,FailedCapture} || status=1
  FOREBAY_CONF=backing=chunks torch_cases python3 -m unittest -v cuda_cases.sharing || status=1
  return $status
}

group_torch_train() { # a transformer's losses, step time and smallest limit, beside PyTorch's modes
  require_torch
  python3 bench/torch_training.py
}

group_torch_ranks() { # DDP, FSDP and a registered pool over NCCL, on one or two GPUs
  require_torch
  torch_cases python3 -m torch.distributed.run --standalone -m \
    --nproc-per-node="$(python3 -c 'import torch; print(min(torch.cuda.device_count(), 2))')" \
    unittest cuda_cases.distributed
}

group_torch_cupy() { # PyTorch and CuPy take turns with the same memory
  require_torch
  python3 -c 'import cupy' || skip "python3 lacks CuPy"
  torch_cases python3 -m unittest -v cuda_cases.with_cupy
}

group_torch_pairs() { # torch.empty and its free, beside PyTorch's allocator
  require_torch
  python3 bench/torch_empty.py
}

group_stress() { # forebay stress with patterns in the GPU's memory: mixed, on 8 threads, at the limit
  local stress=(forebay stress --device cuda --seconds 80) status=0
  if $stand_in; then stress+=(--operations 3000 --capacity 64MiB); fi
  "${stress[@]}" --seed 1 --save "$OUT/stress-mixed.case" || status=1
  "${stress[@]}" --seed 2 --save "$OUT/stress-threads.case" --threads 8 || status=1
  "${stress[@]}" --seed 3 --save "$OUT/stress-limit.case" --workload limit || status=1
  return $status
}

group_preload() { # programs built by nvcc, with kernels and cuBLAS, with and without forebay run
  if $stand_in; then skip "the stand-in driver cannot carry the real CUDA runtime"; fi
  [[ -x preload/runtime_program ]] || skip "the bundle was made with no nvcc"
  LD_LIBRARY_PATH+=$(nvidia_library_folders)
  python3 preload/compare_runs.py programs preload
}

group_preload_python() { # CuPy, PyTorch and JAX with their caches off, with and without forebay run
  if $stand_in; then skip "the stand-in driver cannot carry the real CUDA runtime"; fi
  python3 preload/compare_runs.py frameworks
}

# ---- Running them ----

SECONDS_PER_GROUP=470
MOST_BUNDLE_MIB=40
SKIPPED=77
SELF=$(realpath "${BASH_SOURCE[0]}")

fail() {
  echo "error: $*" >&2
  exit 2
}

skip() {
  echo "Skipped: $*."
  exit $SKIPPED
}

list_groups() { sed -n 's/^group_\([a-z_]*\)() { # /\1\t/p' "$SELF"; }

# run_tests FILTER [PROGRAM]. GoogleTest passes when a filter matches nothing.
run_tests() {
  local program=${2:-gpu_test}
  [[ $("$program" --gtest_list_tests --gtest_filter="$1") == *$'\n  '* ]] || fail "no test is $1"
  "$program" --gtest_filter="$1"
}

require_torch() {
  if $stand_in; then skip "scripts/test-torch.sh runs PyTorch over the stand-in"; fi
  python3 -c 'import torch; assert torch.cuda.is_available()' || skip "python3 lacks a CUDA PyTorch"
}

torch_cases() { PYTHONPATH+=:$PWD/tests/python/torch "$@"; }

# Prints each after a colon. Python's come first: PyTorch installs a whole set that belongs together.
nvidia_library_folders() {
  local packages folder
  python3 -c 'import sys; print(*filter(None, sys.path), sep="\n")' | while read -r packages; do
    for folder in "$packages"/nvidia/*/lib; do
      if [[ -d $folder ]]; then printf ':%s' "$folder"; fi
    done
  done
  printf ':%s/lib64' "${CUDA_HOME:-/usr/local/cuda}"
}

# bundle_python ROOT. To the package and its tests, the bundle is both a checkout and its build.
bundle_python() {
  cp "$build/lib/libforebay_python.so" "$bundle/lib"
  tar -C "$1" -c --exclude=__pycache__ examples/{python,minimal_plugin.c} include pyproject.toml \
    python/forebay tests/python bench/torch_{empty,training}.py | tar -C "$bundle" -x
  ln -s ../stand-in "$bundle/tests/stand-in"
}

# bundle_preload ROOT
bundle_preload() {
  local programs=$build/tests/preload/gpu/real/bin
  cp "$build"/lib/libforebay_{preload,interposer}.so "$bundle/lib"
  cp "$1"/tests/preload/gpu/real/*.py "$bundle/preload"
  if [[ -d $programs ]]; then find "$programs" -type f -exec install --strip {} "$bundle/preload" ';'; fi
}

make_bundle() {
  local root library size
  root=$(dirname "$SELF")/..
  if [[ -z $build ]]; then
    build=$root/build
    "$root/scripts/setup.sh" test
    "$root/scripts/build.sh" -DFOREBAY_BUILD_TESTS=ON
    PATH=$root/.cache/tools/bin:$PATH cmake --build "$build" --parallel "$(nproc)" \
      --target gpu_check_programs
  fi
  if [[ -e $bundle && ! -d $bundle/stand-in && -n $(ls -A "$bundle") ]]; then
    fail "$bundle exists, and is not a bundle"
  fi
  rm -rf "${bundle:?}"/{bench,bin,examples,include,lib,preload,python,stand-in,tests,traces}
  mkdir -p "$bundle"/{bin,examples,lib,preload,stand-in,traces}
  cp "$build/bin/forebay" "$build"/tests/bin/{faulty,gpu_test,gpu_measure,pools_test} "$bundle/bin"
  cp "$build/tests/stand-in/libcuda.so.1" "$bundle/stand-in"
  cp "$root"/traces/*.csv.gz "$bundle/traces"
  cp "$SELF" "$root"/tests/{cuda/gpu/replay_beside_torch,debug/debug_test}.py "$bundle"
  bundle_python "$root"
  bundle_preload "$root"

  # The C and C++ runtimes stay the machine's own, since its driver and its Python load them too.
  ldd "$bundle"/{bin,stand-in}/* | awk '$2 == "=>" {print $3}' | sort -u |
    grep -Ev '/(ld-linux.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+))\.so' |
    while read -r library; do cp "$library" "$bundle/lib"; done
  strip --strip-debug "$bundle"/{bin,lib,stand-in}/*

  # The examples need nothing more but NVIDIA's libraries, which are far too large to carry.
  if [[ -d $build/examples/cuda/bin ]]; then
    find "$build/examples/cuda/bin" -type f -exec install --strip {} "$bundle/examples" ';'
  fi

  size=$(du -sm --exclude=results "$bundle" | cut -f1)
  ((size < MOST_BUNDLE_MIB)) || fail "the bundle is $size MiB; it must stay under $MOST_BUNDLE_MIB"
  echo "The bundle is $bundle ($size MiB)."
}

# Sets `driver` to a line that says what the groups run on.
choose_driver() {
  local devices
  if ! $stand_in; then
    devices=$(forebay devices --json) || fail "the bundle's programs do not run on this machine"
    if [[ $devices == *'"cuda:0"'* ]]; then
      driver=$(grep -A1 '"cuda:0"' <<<"$devices" | sed -n 's/.*"description": "\(.*\)",/\1/p')
      [[ $driver == stand-in* ]] || return 0
    fi
    forebay devices
    echo "There is no GPU here, so the stand-in driver takes its place."
  fi
  stand_in=true
  driver="STAND-IN DRIVER: this shows that the programs run. No figure here is a measurement."
  export LD_LIBRARY_PATH=$bundle/stand-in:$LD_LIBRARY_PATH FOREBAY_STAND_IN_GIB=12
}

# In a process of its own, so that it can be timed out.
run_group() {
  local traces=(traces/*.csv.gz)
  if $stand_in; then traces=(traces/resnet-train.csv.gz); fi
  "group_$1"
}

run_groups() {
  local group status verdict driver failures=0
  [[ -x $bundle/bin/gpu_test ]] || fail "no bundle in $bundle; run: scripts/gpu-check.sh bundle"
  mkdir -p "$out"
  out=$(realpath "$out")
  cd "$bundle"
  unset FOREBAY_CONF
  export OUT=$out
  export PATH=$bundle/bin:$PATH LD_LIBRARY_PATH=$bundle/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  export PYTHONPATH=$bundle/python${PYTHONPATH:+:$PYTHONPATH} FOREBAY_LIBRARY=$bundle/lib/libforebay.so.0
  choose_driver

  echo "$driver" >"$out/summary.txt"
  for group in "$@"; do
    SECONDS=0 status=0
    printf '\n== %s\n%s\n' "$group" "$driver" | tee "$out/$group.txt"
    timeout --kill-after=5 "$SECONDS_PER_GROUP" "$BASH" "$SELF" --inside "$group" "$stand_in" \
      </dev/null 2>&1 | tee -a "$out/$group.txt" || status=$?
    case $status in
      0) verdict=passed ;;
      "$SKIPPED") verdict=skipped ;;
      124 | 137) verdict="TIMED OUT" ;;
      *) verdict=FAILED ;;
    esac
    ((status == 0 || status == SKIPPED)) || failures=$((failures + 1))
    printf '%-14s %-10s %4d s\n' "$group" "$verdict" "$SECONDS" >>"$out/summary.txt"
  done
  printf '\n== Summary (the output is in %s)\n' "$out"
  cat "$out/summary.txt"
  ((failures == 0))
}

bundle=$(dirname "$SELF")
[[ -d $bundle/stand-in ]] || bundle=$bundle/../build/gpu-bundle
build='' out=${OUT:-} stand_in=false bundling=false groups=()
while (($#)); do
  case $1 in
    bundle) bundling=true ;;
    --from) build=${2:?--from needs a folder} && shift ;;
    --bundle) bundle=${2:?--bundle needs a folder} && shift ;;
    --out) out=${2:?--out needs a folder} && shift ;;
    --stand-in) stand_in=true ;;
    --list)
      list_groups | expand -t 16
      exit
      ;;
    -h | --help)
      sed -n '2,10s/^# \?//p' "$SELF"
      exit
      ;;
    --inside)
      stand_in=$3
      run_group "$2"
      exit
      ;;
    *)
      declare -F -- "group_$1" >/dev/null || fail "no group or option is named $1; try --list"
      groups+=("$1")
      ;;
  esac
  shift
done
bundle=$(realpath -m "$bundle")
out=${out:-$bundle/results}

if $bundling; then
  make_bundle
else
  ((${#groups[@]})) || mapfile -t groups < <(list_groups | cut -f1)
  run_groups "${groups[@]}"
fi
