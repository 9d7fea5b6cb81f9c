#!/usr/bin/env bash
# results/figures.sh SECTION > results/SECTION.csv      makes the figures of docs/results.md
# The protein rows are a fixed split, read from $PROTEIN/train.csv and $PROTEIN/test.csv.
set -euo pipefail
here=$(dirname "$0")
protein=(protein --data "${PROTEIN:-.}/train.csv" --test "${PROTEIN:-.}/test.csv")

train() {
    local TIMEFORMAT="$*, seeds $seeds: %U s of CPU"
    time bnflow train --seed "$seeds" --model "$1" --graph "${@:2}"
}
# Several tables as one: the first header, and every row.
joined() { awk 'NR == 1 || !/^run,/'; }
seeds=0:2

grf() {
    for graph in arithmetic-circuit tree ecoli; do train grf $graph; done
    train grf "${protein[@]}"
    train grf "${protein[@]}" --budget large
}
beyond() {
    for model in grf-plus grf-markov; do
        for graph in arithmetic-circuit tree ecoli; do train $model $graph; done
        train $model "${protein[@]}"
    done
    train grf-plus "${protein[@]}" --budget large
}
rivals() {
    seeds=0
    for model in gaussian gnf-a gnf-s gnf-m rf sccnf; do train $model tree; train $model ecoli; done
}
peer() {
    seeds=0
    for graph in arithmetic-circuit ecoli; do
        train zuko-nsf $graph --plugin "$here/../examples/zuko_nsf.py"
        for model in grf-plus grf-markov; do train $model $graph --epochs 50; done
    done
    train zuko-nsf "${protein[@]}" --plugin "$here/../examples/zuko_nsf.py"
}
inference() {
    for graph in arithmetic-circuit tree ecoli; do train grf $graph --task inference; done
}
vaes() {
    for graph in ecoli arithmetic-circuit-2; do train siren-vae $graph; train siren-vae $graph --warmup none; done
    train siren-vae "$here/river.yaml"
    for graph in arithmetic-circuit-2 "$here/river.yaml" arth; do train siren-plus "$graph"; done
}
sparse() {
    for graph in ecoli arth; do
        for structure in true full random; do
            for warmup in all none; do train siren-vae $graph --train-size 2G --structure $structure --warmup $warmup; done
        done
        for model in siren-plus vae; do train $model $graph --train-size 2G; done
    done
}

case $1 in
grf) grf | joined | bnflow invert --alpha 0.1:1.9 | bnflow report ;;
beyond | rivals | peer | inference | vaes | sparse) "$1" | joined | bnflow report ;;
*) echo "The sections are grf, beyond, rivals, peer, inference, vaes and sparse." >&2 && exit 2 ;;
esac
