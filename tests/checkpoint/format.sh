#!/usr/bin/env bash
# What StarKV writes is what the format's page says, and a kept file of version 1 still loads.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?}/tests/programs/common.sh"
command -v python3 >/dev/null || skip "python3 was not found"

sample=$top_builddir/tests/checkpoint/sample
kept=$top_srcdir/tests/checkpoint/format-1.skv

is_sample() { # FILE STEPS RESIDUAL...
    succeeds python3 -B "$top_srcdir/tests/checkpoint/check_sample.py" "$@"
}

# Each step adds r + 1 to the residuals of rank r.
is_sample "$kept" 2 2 4
succeeds "$sample" local create step step save new.skv load "$kept" step save resumed.skv
is_sample new.skv 2 2
is_sample resumed.skv 3 7
have_mpi || exit 0

succeeds on_ranks 3 "$sample" dist_sync load "$kept" save loaded.skv step save resumed.skv
is_sample loaded.skv 2 2 4 0
is_sample resumed.skv 3 3 6 3
