#!/usr/bin/env bash
# The branched example gives the same bits on all schedules, draws its graph, and learns.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"

ranks=1
if have_mpi; then ranks=2; fi

write_small_data data
train=(branched --data data --batch 3 --steps 12 --learning-rate 0.001)
succeeds on_ranks $ranks "${train[@]}" --dot step.dot
contains stdout "on 4 images"
for text in digraph encoder projection 'right gradient'; do
    contains step.dot "$text"
done
if sanitized; then exit; fi

all_schedules_agree $ranks "${train[@]}"
fails 1 missing/step.dot on_ranks $ranks "${train[@]}" --dot missing/step.dot
fails 1 "diverged" "${train[@]}" --learning-rate 1000

need_fashion_mnist
succeeds on_ranks $ranks branched --steps 100
holds "$(result accuracy) >= 0.76"
