#!/usr/bin/env bash
# recipes/poster-prescribed.sh [TRAIN OPTION]...
#
# Wehenkel & Louppe's "Prescribed topology": one monotonic step that follows the true graph, against an
# autoregressive one. Options go to every `bnflow train`, as in `--seed 0 --epochs 2` for a trial.
set -euo pipefail

for graph in arithmetic-circuit eight-pairs tree protein; do
    for structure in true full; do
        bnflow train --graph $graph --structure $structure --model gnf-m --blocks 1 --width 150 \
            --seed 0:2 --format jsonl "$@"
    done
done | bnflow report
