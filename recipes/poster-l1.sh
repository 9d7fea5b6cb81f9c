#!/usr/bin/env bash
# [L1="0 4 16"] recipes/poster-l1.sh [TRAIN OPTION]...
#
# Wehenkel & Louppe's curve on eight-pairs: the test NLL of the graph learned at each l1, beside the true graph
# and the autoregressive one. The same flow is trained on each. The graphs are kept in the results folder.
set -euo pipefail

data=$(dirname "$0")/../graphs/eight-pairs.csv
folder=${BNFLOW_RESULTS:-results}/learned
mkdir -p "$folder"
train=(bnflow train --data "$data" --model gnf-m --blocks 1 --width 150 --seed 0:2 --format jsonl "$@")

{
    for l1 in ${L1:-0 1 4 16 64 256}; do
        bnflow learn --data "$data" --method poster --l1 "$l1" --out "$folder/l1-$l1.yaml" >/dev/null
        "${train[@]}" --graph "$folder/l1-$l1.yaml"
    done
    "${train[@]}" --graph eight-pairs
    "${train[@]}" --graph eight-pairs --structure full
} | bnflow report
