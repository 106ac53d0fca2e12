#!/usr/bin/env bash
# A custom store takes values from devices and fills outputs there.
# shellcheck source=../device/common.sh
source "${top_srcdir:?}/tests/device/common.sh"

if [[ -x $top_builddir/tests/double/run ]]; then
    succeeds on_double 2 tools/starkv conform teststore
else
    use_pocl
    succeeds starkv conform teststore
fi
contains stdout "13 passed, 0 failed"
