#!/usr/bin/env bash
# starkv bench overlap at tiny sizes: its fields, its bound and its weights, but not its speed.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
need_blas

overlap=(starkv bench overlap --layers 3 --width 50 --batch 8 --steps 2 --rounds 2)

has_all_times() {
    is_json_object
    for series in compute bound priority fifo serial; do
        holds "$(json_field ${series}_ms) > 0 && $(json_field ${series}_spread_ms) >= 0"
    done
    holds "$(json_field bound_ms) >= $(json_field compute_ms)"
}

succeeds "${overlap[@]}"
contains stdout priority_ms
contains stderr "round 2/2"
fails 2 "--layers takes an integer from 1" starkv bench overlap --layers 0

succeeds "${overlap[@]}" --json
has_all_times
[[ $(json_field link_mbit) == null ]] || fail "one rank has a link rate"
checksum=$(json_field checksum)
succeeds "${overlap[@]}" --json --steps 3
[[ $(json_field checksum) != "$checksum" ]] || fail "steps do not change the weights"

# The deepest and thinnest stack is the first to overflow or underflow.
succeeds "${overlap[@]}" --layers 128 --width 1 --batch 1 --rounds 1

have_mpi || exit 0

succeeds on_ranks 2 "${overlap[@]}" --json
has_all_times
holds "$(json_field ranks) == 2 && $(json_field link_mbit) > 0"
checksum=$(json_field checksum)

# Three layers of 10,000 bytes take 240 s at 1 kbit/s, beside which computing is nothing.
succeeds on_ranks 2 "${overlap[@]}" --json --link-mbit 0.001
holds "$(json_field bound_ms) >= 240000 && $(json_field bound_ms) < 241000"
[[ $(json_field checksum) == "$checksum" ]] || fail "a second run gives other weights"

# Among three ranks each sends 4/3 of the bytes.
succeeds on_ranks 3 "${overlap[@]}" --json --link-mbit 0.001
holds "$(json_field bound_ms) >= 320000 && $(json_field bound_ms) < 321000"
