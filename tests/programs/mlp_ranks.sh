#!/usr/bin/env bash
# Ranks that share a batch follow one rank with the whole batch, to rounding.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"
need_mpi
need_fashion_mnist

train() { # RANKS LEARNING-RATE; sets `loss`
    succeeds on_ranks "$1" mlp --steps 10 --batch 64 --learning-rate "$2"
    loss=$(test_loss)
    echo "test loss $loss"
}

tolerance=0.0005
train 1 0.01
reference=$loss

for ranks in 2 3; do # three ranks have unequal shares
    train $ranks 0.01
    holds "($loss - $reference) ^ 2 < $tolerance ^ 2"
done

# The tolerance is tight enough to show gradients that are 5% too large.
train 1 0.0105
holds "($loss - $reference) ^ 2 > (10 * $tolerance) ^ 2"
