#!/usr/bin/env bash
# Ranks with uneven data, or none, finish every epoch, and the metrics cover the whole test set.
# shellcheck source=tests/programs/sparse_common.sh
source "$(dirname "$0")/sparse_common.sh"
need_mpi

succeeds linear --examples 600 --epochs 1 --write-data log
train=(factorization_machine --epochs 3 --test log.test)

head -n 20 log.train >uneven.0
tail -n +21 log.train | gzip >uneven.1
succeeds on_ranks 2 "${train[@]}" --batch 32 --train 'uneven.{rank}'
contains stdout "training on 600 examples"
contains stdout "tested on 150 examples"
if sanitized; then exit; fi

# The graph follows the other rank's updates after this one has left, as the loop does.
uneven=$(outcome)
succeeds on_ranks 2 "${train[@]}" --batch 32 --train 'uneven.{rank}' --by-hand
has_outcome "$uneven"

# A rank that has run out of data must not hold back the other.
succeeds on_ranks 2 "${train[@]}" --batch 32 --train 'uneven.{rank}' --store dist_async \
    --max-staleness 1
holds "$(sed -n 's|^epoch 3/3  100%  training loss ||p' stdout) < 0.3"

# With all the data on rank 0, other ranks change nothing but the decay, which follows --batch.
train+=(--factor-decay 0)
succeeds "${train[@]}" --batch 16 --train log.train
alone=$(outcome)
cp log.train lopsided.0
touch lopsided.1 lopsided.2
succeeds on_ranks 3 "${train[@]}" --batch 48 --train 'lopsided.{rank}'
has_outcome "$alone"
succeeds on_ranks 2 "${train[@]}" --batch 32 --train 'lopsided.{rank}' --store dist_async
has_outcome "$alone"

# Fewer examples than ranks, and no rank with both classes.
printf '1 1:1\n-1 2:1\n' >two
succeeds on_ranks 3 linear --train two --test two
holds "$(result auc) == 1 && $(result logloss) < 0.69"
