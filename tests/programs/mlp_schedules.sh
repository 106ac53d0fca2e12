#!/usr/bin/env bash
# The schedule and the store's type do not change a bit of the weights; the seed does.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"

write_small_data data
train=(mlp --data data --batch 4 --steps 12 --learning-rate 0.001)

all_schedules_agree 1 "${train[@]}"
expected=$(result checksum)
succeeds "${train[@]}" --store local
[[ $(result checksum) == "$expected" ]] || fail "the local store differs"
succeeds "${train[@]}" --seed 2
[[ $(result checksum) != "$expected" ]] || fail "the seed has no effect"

if have_mpi; then all_schedules_agree 2 "${train[@]}"; fi
