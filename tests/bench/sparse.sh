#!/usr/bin/env bash
# starkv bench sparse and bench rows at tiny sizes: their fields and results, but not their speed.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/../programs/common.sh"

sparse=(starkv bench sparse --rows 1000 --width 19 --batch 20 --ids 5 --steps 2 --rounds 2)
rows=(starkv bench rows --rows 1001 --rounds 2 --json)

has_times() { # SERIES...
    is_json_object
    for series in "$@"; do
        holds "$(json_field "${series}_ms") > 0 && $(json_field "${series}_spread_ms") >= 0"
    done
}

succeeds "${sparse[@]}"
contains stdout large_over_step
contains stderr "round 2/2"
fails 2 "--batch takes an integer from 1" starkv bench sparse --batch 0
fails 2 "--rows takes an integer from 4" starkv bench rows --rows 3

succeeds "${sparse[@]}" --json
has_times step large_step compute
holds "$(json_field last_loss) < $(json_field first_loss) && $(json_field bytes_per_step) == 0"
checksum=$(json_field checksum)
succeeds "${sparse[@]}" --json --steps 3
[[ $(json_field checksum) != "$checksum" ]] || fail "steps do not change the rows"

succeeds "${sparse[@]}" --json --rows 1
holds "$(json_field distinct_rows) == 1"
succeeds "${sparse[@]}" --json --rows 1000000000000

# The default batch has the skew that the published times assume.
succeeds starkv bench sparse --width 1 --steps 1 --rounds 1 --json
holds "$(json_field distinct_rows) > 17000 && $(json_field distinct_rows) < 19000"

succeeds "${rows[@]}"
has_times full quarter

have_mpi || exit 0

succeeds on_ranks 2 "${sparse[@]}" --json
has_times step large_step compute
holds "$(json_field ranks) == 2 && $(json_field bytes_per_step) > 0"
checksum=$(json_field checksum)
succeeds on_ranks 2 "${sparse[@]}" --json
[[ $(json_field checksum) == "$checksum" ]] || fail "a second run gives other rows"

succeeds on_ranks 3 "${rows[@]}"
has_times full quarter
