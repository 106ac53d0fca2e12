#!/usr/bin/env bash
# The stores' tests on four GPUs of the test double: in one process, and divided among more.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/device/common.sh"

on_double 4 tests/device/suite 0 3 4
STARKV_DOUBLE_PEERS=0 on_double 4 tests/device/suite 0 \
    pushpull_sums_into_repeated_outputs_and_in_place retain_takes_rows_in_both_forms
