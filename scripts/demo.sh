#!/usr/bin/env bash
# Replays a real model's allocations on the simulated GPU. Builds Forebay unless it is installed.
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

# The README runs this just after `pip install`, and a second build would take minutes more.
if ! forebay=$(command -v forebay); then
  scripts/build.sh
  forebay=build/bin/forebay
fi
show "$forebay" replay "$trace" --check --time
show "$forebay" fit "$trace"
