# shellcheck shell=bash
# Sourced by the tests of `starkv report`. A copy of the checked-in trace is in trace.json.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?run this through make check}/tests/programs/common.sh"

command -v jq >/dev/null || skip "jq was not found"
PATH=$top_builddir/tests/report:$PATH
cat "$top_srcdir/tests/report/format-1.json" >trace.json

json_holds() { # JQ-CONDITION [JQ-OPTION...], of standard output
    jq -e "$@" stdout >/dev/null || fail "not true: $1"
}

# change CONDITION CHANGE: prints the trace with that change to each event that meets the condition.
change() { jq -c ".traceEvents |= map(if $1 then $2 else . end)" trace.json; }
