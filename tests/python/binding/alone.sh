#!/usr/bin/env bash
# The Python package in one process, and whole programs that use it.
# shellcheck source=../common.sh
source "${top_srcdir:?}/tests/python/common.sh"

run_pytest numpy 1 "$top_srcdir/tests/python/binding"
