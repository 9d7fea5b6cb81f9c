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
commands() { bench --random 44:66 --operations commands --rows 100000; }

for section in ${*:-targets models wide commands}; do "$section"; done | sed -u '1!{/^graph,/d;}'
