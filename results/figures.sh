#!/usr/bin/env bash
# results/figures.sh SECTION > results/SECTION.csv      makes the figures of docs/results.md
# The sections protein, flows and peer read a fixed split of protein from $PROTEIN/train.csv and $PROTEIN/test.csv.
set -euo pipefail
here=$(dirname "$0")
protein=(protein --data "${PROTEIN:-.}/train.csv" --test "${PROTEIN:-.}/test.csv")

run() { bnflow run "$@" --format jsonl; }
train() { bnflow train --seed "${seeds:-0:2}" --format jsonl --model "$1" --graph "${@:2}"; }

table1() {
    run table1 --jobs 2 --only model=grf
    run table1 --jobs 2 --only model=gnf-a --set seed=0:2
    run table1 --jobs 2 --only model=gnf-m,sccnf --set seed=0
}
table3() {
    run table3 --only model=grf
    run table3 --only model=gnf-m,sccnf --set seed=0
    run table8 --set seed=0
}
table4() {
    run table4 --jobs 2 --set seed=0:1
}
protein() { for budget in small large; do train grf "${protein[@]}" --budget $budget; done; }
flows() {
    for model in grf-plus grf-markov; do
        for graph in arithmetic-circuit tree ecoli; do train $model $graph; done
        train $model "${protein[@]}"
    done
    train grf-plus "${protein[@]}" --budget large
}
rivals() { for model in gaussian rf; do for graph in tree ecoli; do seeds=0 train $model $graph; done; done; }
peer() {
    seeds=0
    for graph in arithmetic-circuit ecoli; do
        train zuko-nsf $graph --plugin "$here/../examples/zuko_nsf.py"
        for model in grf-plus grf-markov; do train $model $graph --epochs 50; done
    done
    train zuko-nsf "${protein[@]}" --plugin "$here/../examples/zuko_nsf.py"
}
vaes() {
    for graph in ecoli arithmetic-circuit-2 "$here/river.yaml"; do train siren-vae "$graph"; done
    for graph in arithmetic-circuit-2 "$here/river.yaml" arth; do train siren-plus "$graph"; done
}
sparse() {
    for graph in ecoli arth; do
        for structure in true full random; do train siren-vae $graph --train-size 2G --structure $structure; done
        train siren-plus $graph --train-size 2G
    done
}

case ${1:-} in
table1 | table3) "$1" | bnflow report --within budget ;;
table4 | protein | flows | rivals | peer | vaes | sparse) "$1" | bnflow report ;;
*) echo "The sections are table1, table3, table4, protein, flows, rivals, peer, vaes and sparse." >&2 && exit 2 ;;
esac
