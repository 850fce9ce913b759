#!/usr/bin/env bash
# The long stress runs. Each part prints a line of totals; its reports stay in build/campaign.
#
#   scripts/stress-campaign.sh [PART...]    of mixed, quick, real, limit, large, level and tsan; or all
#
# PERCENT=10 does a tenth as much. FIRST_SEED=1000 takes other seeds, and OUT another folder.
# FOREBAY names a command to test, in place of the one that is built here.
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

OUT=${OUT:-build/campaign}
PERCENT=${PERCENT:-100}
FIRST_SEED=${FIRST_SEED:-0}
COMMAND=${FOREBAY:-build/bin/forebay}

# seeds NAME FIRST COUNT OPERATIONS FLAG...: one run for each seed.
seeds() {
  local name=$1 first=$((FIRST_SEED + $2)) count=$3 operations=$(($4 * PERCENT / 100)) seed
  shift 4
  rm -f "$OUT/$name"-*
  for ((seed = first; seed < first + count; ++seed)); do
    "$COMMAND" stress --json --seed "$seed" --operations "$operations" \
      --save "$OUT/$name-$seed.case" "$@" >"$OUT/$name-$seed.json" || failed=1
  done
  reports+=("$OUT/$name"-*.json)
  total "$name" "$OUT/$name"-*.json
}

# total LABEL REPORT...
total() {
  python3 - "$@" <<'PYTHON'
import json, sys
label, reports = sys.argv[1], [json.load(open(path)) for path in sys.argv[2:]]
total = lambda key: round(sum(report.get(key, 0) for report in reports))
print(f"{label}: {total('operations'):,} operations, {total('violations')} violations;",
      f"{len(reports)} seeds, {total('rounds'):,} rounds, {total('seconds'):,} s;",
      f"{total('operations_near_limit'):,} near the limit,",
      f"{total('patterns_verified'):,} patterns, {total('injected_failures'):,} injected failures")
for report in reports:
    if label != "all" and "case" in report:
        print(f"  {report['first_violations'][0]}\n  {report['case'].get('command')}")
    if label == "level":
        for name, highest in report["levels"].items():
            print(f"  {name}, the highest in each tenth:", *highest)
PYTHON
}

part_mixed() { seeds mixed 0 38 1000000; }
part_quick() {
  seeds random 700 10 1000000 --workload random
  seeds training 800 10 1000000 --workload training
  seeds producer 900 10 1000000 --workload producer_consumer
}
part_real() {
  seeds real-sim 100 16 500000 --real_bytes --capacity 96MiB
  seeds real-host 200 4 500000 --device host
}
part_limit() { seeds limit 300 12 1000000 --workload limit --capacity 256MiB; }
# Only a large device has coarse pages.
part_large() { seeds large 1100 10 400000 --capacity 24GiB; }
part_level() { seeds level 400 1 50000000 --round_operations 0 --workload random --threads 1; }
part_tsan() {
  configure_sanitized build/tsan thread >/dev/null
  cmake --build build/tsan --parallel "$JOBS" --target forebay_cli >/dev/null
  local COMMAND=build/tsan/bin/forebay
  export TSAN_OPTIONS=halt_on_error=1
  seeds tsan-sim 500 36 250000 --threads 4 --capacity 256MiB
  seeds tsan-host 600 4 250000 --threads 4 --device host
}

(($#)) || set -- mixed quick real limit large level tsan
for part in "$@"; do
  declare -F "part_$part" >/dev/null || fail "no part '$part'; try mixed, quick, real, limit, large, level or tsan"
done

[[ -v FOREBAY ]] || scripts/build.sh >/dev/null
mkdir -p "$OUT"
failed=0
reports=()
for part in "$@"; do "part_$part"; done
total all "${reports[@]}"
((failed == 0))
