#!/usr/bin/env bash
# With default settings, both programs match scikit-learn's logistic regression on real data.
# shellcheck source=tests/programs/sparse_common.sh
source "$(dirname "$0")/sparse_common.sh"
[[ -n ${STARKV_TEST_DATA:-} ]] || skip "STARKV_TEST_DATA is not set"

declare -A reference_loss=([a9a]=0.3243 [insteval]=0.6176)
declare -A reference_auc=([a9a]=0.9061 [insteval]=0.7104)

comes_within() { # MARGIN DATA RANKS COMMAND...
    succeeds on_ranks "${@:3}" \
        --train "$STARKV_TEST_DATA/$2.train" --test "$STARKV_TEST_DATA/$2.test"
    tail -n 1 stdout
    holds "($(result logloss) - ${reference_loss[$2]}) ^ 2 <= $1 ^ 2"
    holds "($(result auc) - ${reference_auc[$2]}) ^ 2 <= $1 ^ 2"
}

if sanitized; then
    comes_within 0.01 a9a 1 factorization_machine
    exit
fi

for program in linear factorization_machine; do
    for data in a9a insteval; do
        comes_within 0.01 "$data" 1 "$program"
        have_mpi || continue
        comes_within 0.01 "$data" 2 "$program"
        comes_within 0.02 "$data" 2 "$program" --store dist_async
    done
done
