#!/usr/bin/env bash
# The graph, the schedule and the store's type do not change a bit of the weights; the seed does.
# shellcheck source=tests/programs/sparse_common.sh
source "$(dirname "$0")/sparse_common.sh"

# On two ranks, one has a step more than the other.
train=(factorization_machine --examples 641 --batch 64 --epochs 2)

all_schedules_agree() { # RANKS; sets `expected`
    succeeds on_ranks "$1" "${train[@]}" --by-hand
    expected=$(outcome)
    for schedule in priority fifo serial; do
        STARKV_SCHEDULE=$schedule succeeds on_ranks "$1" "${train[@]}"
        has_outcome "$expected"
    done
}

all_schedules_agree 1
if sanitized; then exit; fi
for store in local dist_async; do
    succeeds "${train[@]}" --store "$store"
    has_outcome "$expected"
done
succeeds "${train[@]}" --seed 2
[[ $(outcome) != "$expected" ]] || fail "the seed has no effect"

if have_mpi; then all_schedules_agree 2; fi
