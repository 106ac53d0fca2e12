#!/usr/bin/env bash
# A run with its keys on devices gives a valid trace, which the report reads.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/device/common.sh"

command -v python3 >/dev/null || skip "python3 was not found"
use_pocl

layers=3 bytes=600000 steps=5 ranks=1
! have_mpi || ranks=2
STARKV_TRACE=$PWD/trace.json succeeds on_ranks "$ranks" "$top_builddir/tests/report/planted" \
    --store dist_device_sync --layers "$layers" --bytes "$bytes" --steps "$steps" --compute-ms 6 \
    --tasks
succeeds python3 "$top_srcdir/tests/trace/check_format.py" trace.json "$ranks" "$steps" \
    $(((ranks - 1) * layers * bytes * steps))
contains trace.json '"device":0'
contains trace.json '"device":1'

succeeds starkv report trace.json -o page.html
succeeds starkv report trace.json --json
contains stdout layer0
