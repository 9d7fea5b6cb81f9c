#!/usr/bin/env bash
# results/bench.sh > results/bench-cpu.csv      makes the CPU figures of docs/speed.md; needs the extra `bench`
set -euo pipefail

bench() { bnflow bench --seed 7 "$@"; }
graphs=(--random 8:12 --random 44:66 --random 44:473)
brief=(--limit 0.15)

targets() {
    bench --random 8:12 --random 44:66 --operations update --rows 100 --compiled
    bench --random 44:66 --model grf-markov --operations sample --rows 100000
    bench --random 44:66 --operations update,score,sample --rows 100000 --threads 2 --limit 0.5
}
models() {
    bench "${graphs[@]}" --model all --operations update,score,sample,invert,do,counterfactual,given --rows 100,100000 "${brief[@]}"
}
wide() {
    bench --random 1000:1500 --model gaussian,grf,grf-plus,grf-markov,gnf-a --rows 100,100000 "${brief[@]}" \
        --operations update,score,sample,invert,do,counterfactual,given
}
# rf's exact determinant is cubic in the nodes, and the dense VAEs would have millions of weights at their usual width.
heavy() {
    local options=(--random 1000:1500 --rows 100 --operations update,score,sample "${brief[@]}")
    bench "${options[@]}" --model gnf-m,gnf-s,sccnf,siren-vae,siren-plus
    bench "${options[@]}" --model vae,vae-iaf-maf --set width=100
    bench "${options[@]}" --model rf --operations update
}
commands() { bench --random 44:66 --operations commands --rows 100000; }
learning() { bench --random 8:12 --random 44:66 --operations learn --rows 100,100000; }

for section in ${*:-targets models wide heavy commands learning}; do "$section"; done | awk 'NR == 1 || !/^graph,/'
