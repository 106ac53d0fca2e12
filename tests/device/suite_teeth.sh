#!/usr/bin/env bash
# Sparse-retain fails on the test double once a wait for its stream is removed.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/device/common.sh"

retain=(0 retain_takes_rows_in_both_forms)
succeeds on_double 2 tests/device/suite "${retain[@]}"

fails_without_wait() { # PROGRAM CHANGED-COPY ORIGINAL
    ! cmp -s "$top_builddir/tests/double/$2" "$top_srcdir/$3" ||
        fail "suite.mk no longer finds the wait in $3"
    exits_with 1 on_double 2 "tests/double/$1" "${retain[@]}"
    # The test's own checks must notice, and not a crash or a time-out.
    grep -E 'tests/test_sparse\.c:[0-9]+: rank 0' stdout || fail "it failed for another reason"
}

fails_without_wait hasty_ids hasty_dense.c ops/compute/dense.c
fails_without_wait hasty_stream hasty_work.c runtime/device/work.c
