#!/usr/bin/env bash
# [CASES="ecoli random"] [SEEDS=0] recipes/learning.sh [LEARN OPTION]...
#
# How near `bnflow learn` comes to known graphs: a CSV row for each case and seed, with the CPU seconds of the whole
# command. Each seed has its own random graph. `protein-853` needs PROTEIN_17, the 17-edge graph as a spec.
set -euo pipefail

recipes=$(dirname "$0") folder=$(mktemp -d) TIMEFORMAT=%U
trap 'rm -r "$folder"' EXIT
table=$folder/table.csv

echo case,seed,shd,missing,extra,reversed,cpu_seconds
for case in ${CASES:-eight-pairs arithmetic-circuit random ecoli protein ${PROTEIN_17:+protein-853}}; do
    for seed in ${SEEDS:-0 1 2}; do
        truth=$case
        case $case in
            eight-pairs | protein) cp "$recipes/../graphs/$case.csv" "$table" ;;
            protein-853) truth=$PROTEIN_17 && head -n 854 "$recipes/../graphs/protein.csv" >"$table" ;;
            random)
                truth=$folder/random.yaml
                python "$recipes/random-graph.py" "$seed" >"$truth"
                bnflow graph "$truth" --simulate 7466 >"$table"
                ;;
            *) bnflow graph "$case" --simulate 10000 >"$table" ;;
        esac
        { time bnflow learn --data "$table" --out "$folder/$case-$seed.yaml" --seed "$seed" "$@" >/dev/null 2>&3; } \
            3>&2 2>"$folder/time"
        errors=$(bnflow graph "$folder/$case-$seed.yaml" --compare "$truth" | tail -n 1 | cut -d , -f 1-4)
        echo "$case,$seed,$errors,$(cat "$folder/time")"
    done
done
