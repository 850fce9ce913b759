"""Runs the benchmark programs and reports on them. scripts/bench.sh is the way in."""
