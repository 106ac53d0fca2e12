#!/usr/bin/env bash
# The sparse examples go on from a checkpoint as if they had never stopped, and refuse a bad one.
# shellcheck source=tests/programs/sparse_common.sh
source "$(dirname "$0")/sparse_common.sh"

ranks=1
if have_mpi; then ranks=2; fi

# On two ranks, one has a step more than the other.
small=(--examples 641 --batch 64 --epochs 2)

resumes_exactly $ranks factorization_machine "${small[@]}"
if sanitized; then exit; fi
mv halfway saved
unbroken=$(result logloss)
resume=(factorization_machine "${small[@]}" --resume)

# Other ranks evaluate the same weights, and train on with other batches.
succeeds on_ranks $ranks "${resume[@]}" saved --epochs 1
contains stdout "nothing to train"
first=$(result logloss)
for other in 1 3; do
    have_mpi || break
    succeeds on_ranks $other "${resume[@]}" saved --epochs 1
    holds "$(result logloss) == $first"
    succeeds on_ranks $other "${resume[@]}" saved
    contains stdout "epoch 2/2"
    holds "($(result logloss) - $unbroken) ^ 2 < (($first - $unbroken) / 2) ^ 2"
done

resumes_exactly $ranks linear "${small[@]}" --compression bfloat16
resumes_exactly 1 factorization_machine "${small[@]}" --store dist_async
succeeds on_ranks $ranks "${resume[@]}" halfway --store dist_async --save halfway
contains stdout "epoch 2/2"

fails 1 "No such file" on_ranks $ranks "${resume[@]}" absent
head -c -1 saved >short
fails 1 "truncated" on_ranks $ranks "${resume[@]}" short
fails 1 '"factors"' on_ranks $ranks linear "${small[@]}" --resume saved
fails 1 '"factors"' "${resume[@]}" saved --factors 8
fails 1 "--learning-rate 0.12" "${resume[@]}" saved --learning-rate 0.5
fails 2 "is for dense keys" linear --compression 2bit

# An export has the rows that training has met, however large their indices.
printf '1 1:1 4000000000000:1\n-1 2:1\n' >two
succeeds on_ranks $ranks factorization_machine --train two --test two --export exported
has_tensor exported factors.ids I64 3
has_tensor exported factors.rows F32 3,16
has_tensor exported bias F32 ''
