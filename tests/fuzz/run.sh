#!/bin/sh
# Usage: run.sh BUILD SECONDS TARGET...
# Runs each fuzz target in turn, and fails at the end if any had a finding. The corpora grow from run to run.
set -eu

cases=$(cd "$(dirname "$0")" && pwd)/cases
cd "$1"
seconds=$2
shift 2
scratch=$(mktemp -d) # A finding leaves its files behind.
trap 'rm -rf "$scratch"' EXIT
mkdir -p findings logs

status=0
for target in "$@"; do
    mkdir -p "corpus/$target"
    log=logs/$target.log
    if TMPDIR=$scratch "tests/fuzz/fuzz_$target" -max_total_time="$seconds" -timeout=25 \
        -max_len=65536 -dict="seeds/$target.dict" -artifact_prefix="findings/$target-" -print_final_stats=1 \
        "corpus/$target" "seeds/$target" "$cases/$target" >"$log" 2>&1; then
        awk -v target="$target" '$2 == "DONE" { edges = $4 } /^stat::/ { stat[$1] = $2 } END {
            runs = stat["stat::number_of_executed_units:"]
            printf "%s: no finding in %d runs, %d a second; %d%% were used; %d edges\n", target, runs,
                stat["stat::average_exec_per_sec:"], 100 * stat["stat::used_inputs:"] / runs, edges }' "$log"
    else
        status=1
        echo "$target: failed; see $PWD/$log"
        grep -E '^SUMMARY|is false$|Test unit written' "$log" || true
    fi
done
exit $status
