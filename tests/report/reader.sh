#!/usr/bin/env bash
# A trace of format 1 must open for ever, in any layout. Never replace format-1.json: it is
# `planted --layers 2 --steps 5 --tasks --slow-rank 1` on two ranks.
# shellcheck source=reader_common.sh
source "${top_srcdir:?run this through make check}/tests/report/reader_common.sh"

echo "The reader agrees with jq on every event."
succeeds list_events trace.json
mv stdout events
jq -c '
    def work: .traceEvents[] | select(.ph == "X" or .ph == "b");
    ([work | {key: "\(.args.id)", value: .}] | from_entries) as $by_id |
    ([.traceEvents[] | select(.name == "starkv_track") | {key: "\(.pid) \(.tid)", value: .args.kind}]
        | from_entries) as $tracks |
    def reference: $by_id["\(.)"] | if . then [.pid, .ts] else [] end;
    [work | (if .cat == "receive" then $by_id["\(.args.after)"] else . end).args as $told |
        $tracks["\(.pid) \(.tid)"] as $track |
        {rank: .pid, start: .ts, end: (.args.end // ((.ts + .dur) * 1000 | round / 1000)),
         ready: (.args.ready // .ts), name, kind: ($told.kind // ""), key: $told.key,
         priority: ($told.priority // 0), bytes: (.args.bytes // 0), peer: (.args.peer // -1),
         track: (["steps", "caller", "worker", "service", "send", "receive"] | index($track) // -1),
         after: (.args.after | reference), ended_by: (.args.ended_by | reference),
         needs: [.args.needs[]? | reference | select(length > 0)]}] |
    sort_by(.start, -.end)[]' trace.json >expected
jq -c . events | diff expected - || fail "the events differ"

echo "The report has what is known of that run."
succeeds starkv report trace.json --json
json_holds '.format == 1 and (.runs | length) == 1'
json_holds '.runs[0] | .library == "0.1.0" and .events == 190 and .warnings == []'
json_holds '.runs[0] | [.ranks[] | [.host, .workers, .schedule, .dropped]] ==
    [["host0", 2, "priority", 0], ["host1", 2, "priority", 0]]'
json_holds '.runs[0] | [.keys[] | [.key, .store, .priority]] ==
    [["layer0", "dist_sync#1", 0], ["layer1", "dist_sync#1", -1]]'
json_holds '.runs[0] | .steps.source == "marked" and .step_ms > 119 and .step_ms < 123'
json_holds '.runs[0].verdicts[0] | .cause == "slow_rank" and .rank == 1'
json_holds '.runs[0] | .ranks[1].critical_share > 0.9 and .critical_path.compute_share > 0.9'
json_holds '.runs[0].stalls | max_by(.length_ms) |
    .rank == 0 and .blamed_rank == 1 and .phase == "slower_rank" and .key == "layer0"'
jq -c 'del(.runs[0].trace)' stdout >findings

same_as_original() { # reads the trace from standard input
    starkv report - --json >stdout 2>stderr || fail "not read: $1"
    jq -c 'del(.runs[0].trace)' stdout | cmp - findings || fail "other findings: $1"
}
same_as_original "standard input" <trace.json
gzip <trace.json | same_as_original gzip
jq -S --tab . trace.json | same_as_original "indented, with sorted names"
jq -c '.traceEvents | reverse' trace.json | same_as_original "the array alone, reversed"
sed '1s/^/\xef\xbb\xbf/; s/$/\r/' trace.json | same_as_original "BOM and CRLF"
sed 's/"bytes":65536/"bytes":6.5536e4/; s/"layer0"/"l\\u0061yer0"/' trace.json |
    same_as_original "other spellings"
change true '.later = {ts: "x", args: {id: []}} | .args.later = [{key: 1}]' |
    jq '.other = {traceEvents: [1]} | .traceEvents += [{ph: "X", cat: "later", ts: "x"}, {ph: "i"}]' |
    same_as_original "fields and events of a later version"

echo "Keys that share a name get labels that tell them apart."
change '.args.key' '.args.key = (if .args.key == "layer0" then 7 else "7" end)' >keys.json
succeeds starkv report keys.json --json
json_holds '[.runs[0].keys[] | [.key, .is_integer]] == [["7", true], ["\"7\"", false]]'
change '.args.key == "layer1"' '.args += {key: "layer0", store: "local#2"}' >keys.json
succeeds starkv report keys.json --json
json_holds '[.runs[0].keys[].key] == ["layer0 (dist_sync#1)", "layer0 (local#2)"]'
sed 's/"key":"layer0"/"key":9223372036854775807/; s/"key":"layer1"/"key":"\xe9\\u0000\\udc00é"/' \
    trace.json >keys.json
succeeds starkv report keys.json --json
json_holds '[.runs[0].keys[].key] == ["9223372036854775807", "\\xe9\\x00\\xed\\xb0\\x80é"]'

echo "A trace may lack a rank, or all work."
jq '.traceEvents |= map(select(.pid == 0))' trace.json >part.json
succeeds starkv report part.json --json -o part.html --svg part.svg
json_holds '.runs[0].ranks[1] | .present == false and .host == null and .step_ms == null'
jq '.traceEvents |= map(select(.ph == "M"))' trace.json >idle.json
succeeds starkv report idle.json part.json -o idle.html --svg idle.svg
! grep -Ew 'nan|inf' stdout || fail "a figure that is no number"
