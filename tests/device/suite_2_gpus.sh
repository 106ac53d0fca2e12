#!/usr/bin/env bash
# The stores' tests on two GPUs of the test double: in one process, and one in each of two.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/device/common.sh"

on_double 2 tests/device/suite 0 1 2
on_double 2 tests/device/test_faults
