#!/usr/bin/env bash
# results/figures.sh SECTION > results/SECTION.csv
# It makes those figures of docs/results.md that do not follow a paper's protocol. reproduce.py makes the others.
# The sections protein and protein-cells read a fixed split of protein from $PROTEIN/train.csv and $PROTEIN/test.csv.
set -euo pipefail
here=$(dirname "$0")
protein=(protein --data "${PROTEIN:-.}/train.csv" --test "${PROTEIN:-.}/test.csv")

run() { bnflow run "$here/cosine.yaml" "$@" --format jsonl; }
train() { bnflow train --seed "${seeds:-0:2}" --format jsonl --model "$1" --graph "${@:2}"; }

cosine-flows() {
    parts=(--only part=circuit,density,circuit-inference,inference)
    run "${parts[@]}" --jobs 2 --only model=grf --set seed=0:4
    run "${parts[@]}" --jobs 2 --only model=gnf-a --set seed=0:2
    run "${parts[@]}" --jobs 2 --only model=gnf-m,sccnf --set seed=0
}
cosine-inversion() {
    {
        run --only graph=tree --only task=density --only model=grf --set seed=1:4
        run --only part=circuit,density --only model=gnf-m,sccnf,grf --set seed=0
    } | bnflow invert --alpha 0.1:1.9 --format jsonl
}
cosine-vaes() { run --only part=vaes --jobs 2 --set seed=0:1; }
draws() {
    bnflow run "$here/../recipes/table4.yaml" --only graph=arithmetic-circuit-2 --only train-size=2G \
        --only structure=true,full --set split-seed=1:4 --set seed=0:2 --format jsonl
}
modes() {
    seeds=0:9
    for model in grf grf-plus gnf-a gnf-m gnf-s sccnf; do
        for budget in small large; do train $model arithmetic-circuit --task inference --budget $budget; done
    done
}
protein() { for budget in small large; do train grf "${protein[@]}" --budget $budget --type '*=real'; done; }
protein-cells() {
    for model in grf grf-plus grf-markov; do
        for budget in small large; do train $model "${protein[@]}" --budget $budget; done
    done
    train zuko-nsf "${protein[@]}" --plugin "$here/../examples/zuko_nsf.py"
}
flows() {
    for model in grf-plus grf-markov; do
        for graph in arithmetic-circuit tree ecoli "$here/mixed.yaml"; do train $model "$graph"; done
    done
}
rivals() { for model in gaussian rf; do for graph in tree ecoli; do seeds=0 train $model $graph; done; done; }
peer() {
    seeds=0
    for graph in arithmetic-circuit ecoli; do
        train zuko-nsf $graph --plugin "$here/../examples/zuko_nsf.py"
        for model in grf-plus grf-markov; do train $model $graph --epochs 50; done
    done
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
cosine-flows | cosine-inversion) "$1" | bnflow report --within budget ;;
modes) modes | bnflow report --by model,budget,seed --columns model,budget,seed,status,neg_elbo ;;
cosine-vaes | draws | protein | protein-cells | flows | rivals | peer | vaes | sparse) "$1" | bnflow report ;;
*) echo "Name a section: one of the functions in $0." >&2 && exit 2 ;;
esac
