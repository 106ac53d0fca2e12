#!/usr/bin/env bash
# The tests of the Python package that hold for any number of ranks, on two.
# shellcheck source=../common.sh
source "${top_srcdir:?}/tests/python/common.sh"

run_pytest numpy 2 \
    "$top_srcdir"/tests/python/binding/test_{operations,sparse,rules,files,custom,waits}.py
