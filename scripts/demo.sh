#!/usr/bin/env bash
# Builds Forebay, and replays a real model's allocations on the simulated GPU.
#
#   scripts/demo.sh [TRACE]
trace=${1:+$(realpath -m -- "$1")} # before common.sh leaves the caller's directory
# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"
trace=${trace:-traces/llama-lora-varlen.csv.gz}

show() {
  heading "$*"
  "$@"
}

scripts/build.sh
show build/bin/forebay replay "$trace" --check --time
show build/bin/forebay fit "$trace"
