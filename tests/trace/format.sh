#!/usr/bin/env bash
# Real runs give valid traces, also when the ranks' clocks differ.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?}/tests/programs/common.sh"
command -v python3 >/dev/null || skip "python3 was not found"

layers=3 bytes=600000 steps=5
trainer=("$top_builddir/tests/report/planted" --layers "$layers" --bytes "$bytes" --steps "$steps"
    --compute-ms 6 --hostile-key)
export STARKV_TRACE=$PWD/trace.json

is_valid() { # RANKS
    succeeds python3 "$top_srcdir/tests/trace/check_format.py" trace.json "$1" "$steps" \
        $((($1 - 1) * layers * bytes * steps))
}

succeeds "${trainer[@]}" --tasks
is_valid 1
have_mpi || exit 0

succeeds on_ranks 3 "${trainer[@]}" --tasks --commit
is_valid 3

other_clock=(unshare --time --monotonic 100000 --fork)
"${other_clock[@]}" true 2>/dev/null || other_clock=()
succeeds "${launcher[@]}" -n 1 "${trainer[@]}" : -n 1 "${other_clock[@]}" "${trainer[@]}"
is_valid 2
