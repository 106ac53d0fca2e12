#!/usr/bin/env bash
# `starkv conform` passes good stores, and names the fault of each bad one.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/plugin/common.sh"

install_starkv
here=$top_srcdir/tests/plugin
build_plugin faulty.so "$here/faulty.c" "$here/keeper.c"
mkdir temporary
export TMPDIR=$scratch/temporary

conforms 1 "16 passed, 0 failed, 0 skipped" local
conforms 1 "16 passed, 0 failed, 0 skipped" keeper --plugin faulty.so
[[ -z $(find temporary -name 'starkv-conform*') ]] || fail "a checkpoint was left behind"
succeeds starkv conform TestStore --json
is_json_object
contains stdout '"ranks": 1, "not_run": 0, "passed": 13, "failed": 0, "skipped": 3'
contains stdout '{"name": "pull", "result": "skipped", "detail": "the store lacks'

# The code in the manual.
awk '/^```/ { inside = 0 } inside; /^```c$/ { inside = 1 }' "$top_srcdir/docs/plugins.md" >solo.c
build_plugin solo.so solo.c
STARKV_PLUGINS=./solo.so conforms 1 "13 passed, 0 failed, 3 skipped" solo

fails 2 "name the type of store" starkv conform
fails 1 'cannot load the plug-in "absent.so"' starkv conform solo --plugin absent.so
build_plugin empty.so "$here/keeper.c"
fails 1 "exports no starkv_plugin_init" starkv conform solo --plugin empty.so
is_caught 1 create '"solo" is not a type of store' solo
contains stdout "15 not run"

has_fault() { is_caught 1 "$2" "$3" "$1" --plugin faulty.so "${@:4}"; } # NAME CHECK MESSAGE
has_fault drops_the_tail sizes "of 300007 is"
has_fault truncates_keys keys "key 3: element"
has_fault forgets_pushes pull "a pull after a push"
has_fault never_removes delete "the key has another size"
has_fault keeps_momentum optimizers "after it was installed again"
has_fault loads_nothing checkpoint "a load of a file that does not exist succeeded"
has_fault never_completes sum "waited 1 s for the back end to complete it" --timeout 1
has_fault never_returns sum "waited 1 s for the back end to return from it" --timeout 1
has_fault never_ends create "for the back end's destroy to return" --timeout 0.3

have_mpi || exit 0
conforms 3 "16 passed, 0 failed, 0 skipped" dist_sync
conforms 2 "10 passed, 0 failed, 6 skipped" dist_async
is_caught 2 sum "the first sum: element" ignores_others --plugin faulty.so
# Of two ranks, only the last has this fault.
is_caught 2 create "create to return (found by rank 1)" stalls_alone --plugin faulty.so --timeout 1.5
