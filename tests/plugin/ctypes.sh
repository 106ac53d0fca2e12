#!/usr/bin/env bash
# A back end can be written in Python, with ctypes alone.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/plugin/common.sh"

command -v python3 >/dev/null || skip "python3 was not found"
! sanitized || skip "Python cannot load a sanitized library"
succeeds python3 "$top_srcdir/tests/plugin/in_python.py" "$top_builddir/.libs/libstarkv.so"
