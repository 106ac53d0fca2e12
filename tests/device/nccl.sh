#!/usr/bin/env bash
# The NCCL stores on the test double, and the report of their trace.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?}/tests/programs/common.sh"
double=$top_builddir/tests/double/run
program=$top_builddir/tests/device/test_nccl

passes_on() { # GPUS TEST...
    succeeds "$double" "$1" "$program" "${@:2}"
    cat stdout
    ! have_mpi || ! grep -q '^SKIP' stdout || fail "a test was skipped"
}

passes_on 4
STARKV_TRACE=$PWD/trace.json passes_on 2 nccl_carries_sums_and_outputs_between_gpus
succeeds starkv report trace.json -o page.html
have_mpi || exit 0

STARKV_TRACE=$PWD/trace.json passes_on 2 values_and_outputs_may_lie_anywhere_in_any_type
contains trace.json '"kind":"reduce"'
contains trace.json '"kind":"spread"'
contains trace.json '"kind":"order"'
succeeds starkv report trace.json -o page.html
