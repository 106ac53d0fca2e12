#!/usr/bin/env bash
# A file that is no trace gets an error that names it and the cause, and no page is lost.
# shellcheck source=reader_common.sh
source "${top_srcdir:?run this through make check}/tests/report/reader_common.sh"

echo good >page.html
refused() { # MESSAGE [FILE]
    fails 1 "$1" starkv report "${2:-bad}" -o page.html
    contains stderr "starkv report: ${2:-bad}: "
    [[ ! -s stdout && $(<page.html) == good ]] || fail "it wrote something"
}

refused "No such file" missing
refused "Is a directory" .
: >bad
refused "empty. A job creates its trace at the start"
head -n 100 trace.json | head -c -20 >bad
refused "truncated: it ends at line 100, after $(wc -c <bad) bytes"
head -c -2 trace.json >bad
refused truncated
gzip <trace.json | head -c -4 >bad
refused truncated
gzip <trace.json | head -c -8 | cat - <(echo 1234567) >bad
refused "gzip data is damaged"
echo "epoch 1: loss 0.5" >bad
refused "not JSON"
sed '50s/:/=/' trace.json >bad
refused "not valid JSON at line 50"
cat trace.json trace.json >bad
refused "not valid JSON at line $(($(wc -l <trace.json) + 1))"
iconv -t UTF-16 trace.json >bad
refused UTF-16

for json in '{"step_ms": 3}' '[1, 2]' 7 '{"traceEvents": 3}'; do
    echo "$json" >bad
    refused "it is JSON, but has no trace events"
done
echo '{"traceEvents": [{"ph": "X", "cat": "task", "pid": "CPU", "ts": 1, "dur": 2}]}' >bad
refused "another tool's Chrome trace"
change '.name == "starkv_trace"' '.args = {format: 2}' >bad
refused "has format 2"
jq '.traceEvents += .traceEvents' trace.json >bad
refused "more than one trace"
head -c 1000000 /dev/zero | tr '\0' '[' >bad
refused "nested more than 64 levels"
head -c 5000000 /dev/zero | tr '\0' a | sed 's/^/["/' >bad
refused "longer than 4 MiB"

damaged() { # CATEGORY-OR-NAME CHANGE MESSAGE
    local condition="(.cat == \"$1\" or .name == \"$1\") and .ph != \"e\"" first
    first=$(jq ".traceEvents | map($condition) | index(true)" trace.json)
    change "$condition" "$2" >bad
    refused "traceEvents[$first].$3"
}
damaged starkv_trace '.args.ranks = 2000000000' "args.ranks must be an integer from 1 to"
damaged starkv_track '.args.lane = 2000000000' "args.lane must be an integer"
damaged task '.pid = 2' "pid must be an integer from 0 to 1"
damaged task '.tid = 1e30' "tid must be an integer"
damaged task '.ts = "12"' "ts must be a number"
damaged task '.ts = 1e300' "ts must be a number"
damaged task '.dur = -1' "dur must be a number from 0"
damaged task '.name = {}' "name must be a string"
damaged task '.args.needs = [1, [2]]' "args.needs must be an array of ids"
damaged task 7 "ph is missing"
damaged operation 'del(.args.end)' "args.end is missing"
damaged operation '.args.key = 1.5' "args.key must be a string or an integer"
damaged send '.args.peer = -1' "args.peer must be an integer from 0 to 1"
damaged send '.args.bytes = 1e18' "args.bytes must be an integer"
change '.cat == "task"' '.args.id = 5000' >bad
refused "two events have the id 5000"
change '.cat == "task"' '.pid = 9' | jq '.traceEvents |= reverse' >bad
refused "it has 2 ranks, yet names rank 9"

echo "Events that wait for themselves do not hang the report."
change '.args.id' '.args += {after: .args.id, ended_by: .args.id, needs: [.args.id]}' >cycles.json
succeeds starkv report cycles.json -o cycles.html --svg cycles.svg
