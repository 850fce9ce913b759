#!/usr/bin/env bash
# Runs the targets in tests/fuzz under libFuzzer, ASan and UBSan. Stops at the first finding.
#
#   scripts/fuzz.sh [--seconds N] [TARGET...]    the default is 60 seconds for each, and all of them
#
# What must hold in each target:
#
# - api: all that `forebay stress` judges. FOREBAY_FUZZ_CASE=FILE saves an input as its case.
# - jobs: sizes are bounded, names have no control character, and what is accepted encodes to the
#   same again.
# - options: values are in range and parse again to the same. What was set is honoured or refused. A
#   step of growth covers the need, fits the room, and is the sum of its handles.
# - trace: an accepted trace can be played, has true totals, and is the same once converted. Gzip
#   and CRLF change nothing, and damaged gzip data never passes for another trace.
#
# In the last two, a refusal must have the documented code and a printable message of one line.
#
# A new target is NAME_fuzzer.cpp, a line in tests/fuzz/CMakeLists.txt, at least one seed in
# corpus/NAME, and optionally a dictionary, NAME.dict.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

BUILD=build/fuzz

seconds=60
if [[ ${1-} == --seconds ]]; then
  seconds=${2-}
  [[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "--seconds needs a positive whole number, not '$seconds'"
  shift 2
fi
mapfile -t known < <(basename -a tests/fuzz/corpus/*/)
(($#)) || set -- "${known[@]}"
for target in "$@"; do
  [[ -f tests/fuzz/${target}_fuzzer.cpp ]] || fail "no target '$target'; there are: ${known[*]}"
done

scripts/setup.sh sanitize
configure_sanitized "$BUILD" fuzzer-no-link,address,undefined
cmake --build "$BUILD" --parallel "$JOBS" --target "${@/%/_fuzzer}"

export UBSAN_OPTIONS=${UBSAN_OPTIONS-print_stacktrace=1}
for target in "$@"; do
  heading "$target, for $seconds s"
  work=$BUILD/$target
  mkdir -p "$work/corpus"
  flags=(-max_total_time="$seconds" -timeout=10 -artifact_prefix="$work/")
  if [[ -f tests/fuzz/$target.dict ]]; then flags+=(-dict="tests/fuzz/$target.dict"); fi
  # The service keeps some records for good, so most inputs would set off a slow search for leaks.
  # One still runs at the end.
  if [[ $target == api ]]; then flags+=(-detect_leaks=0); fi
  # New inputs go to the first folder, and the next run starts from them.
  if ! "$BUILD/tests/bin/${target}_fuzzer" "${flags[@]}" "$work/corpus" "tests/fuzz/corpus/$target" \
    &>"$work/log"; then
    grep -v '^#[0-9]' "$work/log" | tail -n 80
    fail "$target failed. Fix the cause, and keep the input in tests/fuzz/corpus/$target"
  fi
  grep -E '^#[0-9]+\s+DONE|^Done' "$work/log"
done
