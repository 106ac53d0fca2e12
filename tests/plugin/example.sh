#!/usr/bin/env bash
# The MPI_Iallreduce plug-in builds outside the tree, and serves ranks that use different orders.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/plugin/common.sh"

need_mpi
install_starkv
cp "$top_srcdir"/examples/plugin/{Makefile,*.c} .
MAKEFLAGS='' succeeds make

export STARKV_PLUGINS=./allreduce.so
succeeds on_ranks 2 ./orders allreduce
[[ $(sort stdout) == "$(printf 'rank %d: 3 6 9 12\n' 0 1)" ]] || fail "wrong sums on 2 ranks"
STARKV_TRACE=trace.json succeeds on_ranks 3 ./orders AllReduce
[[ $(sort stdout) == "$(printf 'rank %d: 6 12 18 24\n' 0 1 2)" ]] || fail "wrong sums on 3 ranks"
unset STARKV_PLUGINS

for event in skv_pushpull request; do
    (($(grep -c "\"$event 3\"" trace.json) >= 3)) || fail "the trace lacks '$event 3' of a rank"
done
succeeds starkv report trace.json -o trace.html
[[ -s trace.html && ! -s stderr ]] || fail "the report did not take the trace as it is"

for ranks in 1 2 3; do
    conforms "$ranks" "13 passed, 0 failed, 3 skipped" allreduce --plugin allreduce.so
done

# Without the sequencer, MPI adds up different keys.
sed 's/= SKV_BACKEND_ORDERED/= SKV_BACKEND_DISTRIBUTED/' allreduce.c >unordered.c
build_plugin unordered.so unordered.c
is_caught 2 orders "in different orders" allreduce --plugin unordered.so

build_plugin replicas.so "$top_srcdir"/tests/plugin/{replicas,keeper}.c
conforms 3 "16 passed, 0 failed, 0 skipped" replicas --plugin replicas.so
