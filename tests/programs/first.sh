#!/usr/bin/env bash
# The first example prints the weights after one step on the sum of the ranks' gradients.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

succeeds first
[[ $(<stdout) == "rank 0: 9 18 27" ]] || fail "wrong result on one rank"

STARKV_SCHEDULE=never fails 1 STARKV_SCHEDULE first

if have_mpi; then
    succeeds on_ranks 2 first
    [[ $(sort stdout) == $'rank 0: 8 16 24\nrank 1: 8 16 24' ]] || fail "wrong result on two ranks"
fi
