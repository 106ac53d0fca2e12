#!/usr/bin/env bash
# The double gives right programs the right results, and stops wrong ones.
source "$(dirname "$0")/../build/common.sh"
ulimit -c 0

play() {
    timeout 60 "${top_builddir:?}/tests/double/run" 3 "$top_builddir/tests/double/scenes" "$1"
}

passes() {
    play "$1" || fail "$1 failed"
}

# is_stopped SCENE PATTERN
is_stopped() {
    local status=0
    play "$1" >output 2>&1 || status=$?
    echo "status $status" >>output
    if ((status == 0)) || ! grep -qE "$2" output; then
        fail "$1 was not stopped with '$2': $(<output)"
    fi
}

passes missing_waits_show
passes default_stream_orders_blocking_streams_only
passes held_stream_waits
passes errors_come_when_asked_for
passes sort_is_stable
is_stopped kernel_on_host_memory 'pageable host memory'
is_stopped kernel_on_another_device 'memory of device 1'
is_stopped kernel_misaligned 'misaligned'
is_stopped kernel_overruns 'wrote outside|heap-buffer-overflow'
is_stopped host_reads_device 'status 139|SEGV'
is_stopped free_too_soon 'queued work uses'

if grep -q '^#define HAVE_NCCL ' "$top_builddir/config.h"; then
    passes collectives_in_one_process
    passes collectives_across_processes
    passes failed_collective_stalls_until_aborted
    is_stopped ranks_differ 'the ranks differ'
    is_stopped ranks_not_grouped 'not in one group'
    is_stopped ranks_on_one_device 'two ranks have one GPU'
fi
