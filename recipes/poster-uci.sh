#!/usr/bin/env bash
# [NORMALIZERS=affine] recipes/poster-uci.sh power|gas|hepmass|miniboone|bsds300 TRAIN TEST [TRAIN OPTION]...
#
# Wehenkel & Louppe's "Learned topology": coupling, autoregressive and learned conditioners, each with the affine
# and the monotonic normalizer, at their settings. Bring the splits of Papamakarios et al. 2017, as .npy or as CSV
# with a header. The graphs are kept in the results folder.
set -euo pipefail

case ${1:-}/${3:+given} in
    power/given) size=6 batch=2500 width=60 integrand=100 decay=1e-5 ;;
    gas/given) size=8 batch=10000 width=80 integrand=200 decay=1e-3 ;;
    hepmass/given) size=21 batch=100 width=210 integrand=200 decay=1e-4 ;;
    miniboone/given) size=43 batch=100 width=430 integrand=40 decay=1e-2 ;;
    bsds300/given) size=63 batch=100 width=630 integrand=150 decay=1e-4 ;;
    *) sed -n '2s/^# /usage: /p' "$0" >&2 && exit 2 ;;
esac
name=$1 tables=(--data "$2" --test "$3")
if [[ $2 == *.npy ]]; then tables+=(--columns "$(seq -s , -f x%02g $size)"); fi
shift 3
folder=${BNFLOW_RESULTS:-results}/learned
mkdir -p "$folder"

for normalizer in ${NORMALIZERS:-affine monotonic}; do
    model=(--model gnf-a)
    if [[ $normalizer == monotonic ]]; then
        model=(--model gnf-m --set "integrand_width=$integrand" --set integrand_layers=3)
    fi
    train=(bnflow train "${tables[@]}" "${model[@]}" --blocks 1 --width "$width" --set hidden_layers=3
        --batch-size "$batch" --weight-decay "$decay" --lr 0.001 --seed 0:2 --format jsonl "$@")
    learned=$folder/$name-$normalizer.yaml plain=$folder/$name-$normalizer-no-edges.yaml
    bnflow learn "${tables[@]}" --method poster --normalizer "$normalizer" --out "$learned" >/dev/null
    # The baselines order the columns by name, so that they gain nothing from the learned graph.
    bnflow graph "$learned" --structure empty --out "$plain" >/dev/null
    "${train[@]}" --graph "$plain" --structure coupling
    "${train[@]}" --graph "$plain" --structure full
    "${train[@]}" --graph "$learned"
done | bnflow report
