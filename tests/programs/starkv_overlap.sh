#!/usr/bin/env bash
# starkv bench overlap at tiny sizes: its fields, its bound and its weights, but not its speed.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"
need_blas

overlap=(starkv bench overlap --layers 3 --width 50 --batch 8 --steps 2 --rounds 2)

has_all_times() {
    is_json_object
    for series in compute bound priority fifo serial graph graph_hand traced; do
        holds "$(json_field ${series}_ms) > 0 && $(json_field ${series}_spread_ms) >= 0"
    done
    holds "$(json_field bound_ms) >= $(json_field compute_ms)"
    for ratio in priority_over_bound {serial,graph,traced}_over_priority graph_over_graph_hand; do
        holds "$(json_field "$ratio") > 0"
    done
}

# Each of these runs fails unless its weights are those that the tool works out by hand.
treats_gradients() { # RANKS
    succeeds on_ranks "$1" "${overlap[@]}" --json --modes priority,norm,bfloat16
    is_json_object
    for field in norm_ms bfloat16_ms norm_over_priority priority_over_bfloat16; do
        holds "$(json_field $field) > 0"
    done
    [[ $(json_field checksum) == "$checksum" ]] || fail "they change the weights of priority"
}

are_null() { # FIELD...
    for field; do
        [[ $(json_field "$field") == null ]] || fail "$field is not null"
    done
}

succeeds "${overlap[@]}"
contains stdout priority_ms
contains stderr "round 2/2"
fails 2 "--layers takes an integer from 1" starkv bench overlap --layers 0

mkdir temporary
TMPDIR=$PWD/temporary succeeds "${overlap[@]}" --json
has_all_times
are_null link_mbit norm_ms bfloat16_ms
! compgen -G 'temporary/starkv-trace*' || fail "the temporary trace is still there"
checksum=$(json_field checksum)
succeeds "${overlap[@]}" --json --steps 3
[[ $(json_field checksum) != "$checksum" ]] || fail "steps do not change the weights"

# A mode alone gives the same weights, and a trace of itself alone.
STARKV_TRACE=fifo.json succeeds "${overlap[@]}" --json --modes fifo
[[ $(json_field checksum) == "$checksum" ]] || fail "fifo alone gives other weights"
are_null compute_ms bound_ms priority_ms graph_spread_ms serial_over_priority
contains fifo.json '"backward 2"'
grep -Eq '"schedule": ?"fifo"' fifo.json || fail "the trace names another schedule"
! grep -q '"compute"' fifo.json || fail "the trace has steps with no communication"

succeeds "${overlap[@]}" --json --modes graph,priority,traced --rounds 1 --trace kept.json
[[ $(json_field checksum) == "$checksum" ]] || fail "the graph gives other weights"
contains kept.json '"forward 0"'

treats_gradients 1

STARKV_TRACE=all.json succeeds "${overlap[@]}" --json
are_null traced_ms traced_over_priority
contains all.json '"graph_hand"'

fails 2 "there is no mode 'fif'" "${overlap[@]}" --modes graph,fif
fails 2 "there is no mode ''" "${overlap[@]}" --modes graph,
fails 2 "--trace needs the mode 'traced'" "${overlap[@]}" --modes fifo --trace unused.json
fails 1 missing/trace.json "${overlap[@]}" --trace missing/trace.json

# The deepest and thinnest stack is the first to overflow or underflow.
succeeds "${overlap[@]}" --layers 128 --width 1 --batch 1 --rounds 1 --modes priority,graph,norm,bfloat16

have_mpi || exit 0

succeeds on_ranks 2 "${overlap[@]}" --json
has_all_times
holds "$(json_field ranks) == 2 && $(json_field link_mbit) > 0"
checksum=$(json_field checksum)

treats_gradients 2

# Three layers of 10,000 bytes take 240 s at 1 kbit/s, beside which computing is nothing.
succeeds on_ranks 2 "${overlap[@]}" --json --link-mbit 0.001 --modes compute,serial
holds "$(json_field bound_ms) >= 240000 && $(json_field bound_ms) < 241000"
[[ $(json_field checksum) == "$checksum" ]] || fail "a second run gives other weights"

# Among three ranks each sends 4/3 of the bytes.
succeeds on_ranks 3 "${overlap[@]}" --json --link-mbit 0.001 --rounds 1
holds "$(json_field bound_ms) >= 320000 && $(json_field bound_ms) < 321000"
