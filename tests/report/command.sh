#!/usr/bin/env bash
# The options of `starkv report`, the files that it writes, and names that must stay text.
# shellcheck source=reader_common.sh
source "${top_srcdir:?run this through make check}/tests/report/reader_common.sh"

is_tidy() {
    (($(LC_ALL=C.UTF-8 wc -L <stdout) <= 100)) || fail "a line is wider than 100 columns"
    ! grep -q ' $' stdout || fail "a line ends with a space"
}

echo "Usage."
succeeds starkv report --help
contains stdout "Usage: starkv report [OPTION]... TRACE [TRACE2]"
fails 2 "name a trace" starkv report
fails 2 "unexpected argument 'c'" starkv report a b c
fails 2 "-o needs a value" starkv report trace.json -o
fails 2 "only one trace can come from standard input" starkv report - -
fails 2 "--ranks takes an integer from 1 to 1024" starkv report trace.json --ranks 1025
for rate in 0 -5 nan fast 500MB 1GB/s; do
    fails 2 "--link-mbit takes a rate" starkv report trace.json --link-mbit "$rate"
done
for rate in 2500 2500M 2.5gbit "2.5 Gbit/s"; do
    succeeds starkv report --link-mbit "$rate" --ranks 3 trace.json --json
    json_holds '.runs[0].predictions.asked | .link_mbit == 2500 and .ranks == 3'
done

echo "The text opens with the answer, and has the figures of the JSON."
mapfile -t figures < <(jq '.runs[0] | .step_ms, .waiting_ms, .bound_ms, .predictions.asked.step_ms' stdout)
succeeds starkv report trace.json --link-mbit 2.5G --ranks 3
is_tidy
head -n 20 stdout >opening
contains opening "Rank 1 "
contains opening "on 3 ranks at 2.5 Gbit/s"
labels=("Step time" "Waiting for communication" Bound "Predicted step time")
for i in "${!labels[@]}"; do
    shown=$(sed -En "s/^  ${labels[i]} +([0-9.]+) ms.*/\\1/p" opening)
    holds "($shown - ${figures[i]}) ^ 2 < 0.0001"
done

echo "Two traces."
change '.ph != "M"' '(.ts, .dur, .args.ready, .args.submitted, .args.end) |= (if . then . / 2 else . end)' \
    >half.json
succeeds starkv report trace.json half.json
is_tidy
contains stdout "B's step is 50% shorter than A's"
succeeds starkv report trace.json half.json --json
json_holds '[.runs[].trace] == ["trace.json", "half.json"] and (.runs[0] | keys) == (.runs[1] | keys)'
fails 1 "missing: cannot open" starkv report trace.json missing

echo "Files."
mkdir out
umask 022
succeeds starkv report trace.json -o out/page.html --svg out/a.svg
[[ $(tail -n 1 stdout) == "Page: out/page.html" ]] || fail "the last line does not name the page"
[[ $(stat -c %a out/page.html) == 644 ]] || fail "the page has the wrong mode"
contains out/page.html "</html>"
succeeds starkv report trace.json --json -o out/b.svg
json_holds .runs
contains stderr out/b.svg
contains out/b.svg "</svg>"
cmp out/a.svg out/b.svg || fail "-o and --svg give different pictures"

echo good >out/page.html
fails 1 "cannot write out/page.html: File too large" \
    bash -c "trap '' XFSZ; ulimit -f 1; exec starkv report trace.json -o out/page.html"
[[ $(<out/page.html) == good ]] || fail "a failed write cost the old page"
[[ $(ls -A out) == $'a.svg\nb.svg\npage.html' ]] || fail "a temporary file is left"
ln -s out/page.html link.html
succeeds starkv report trace.json -o link.html
contains out/page.html "</html>"
fails 1 "cannot write none/page.html: No such file" starkv report trace.json -o none/page.html
fails 1 "cannot write out: Is a directory" starkv report trace.json -o out
fails 1 "standard output: No space left" bash -c "exec starkv report trace.json >/dev/full"
ln -s trace.json alias
fails 2 "would overwrite the trace" starkv report half.json trace.json -o alias
fails 2 "would overwrite the trace" bash -c "exec starkv report - --svg alias <trace.json"
fails 2 "for JSON, use --json" starkv report -o half.json trace.json
fails 2 "name the same file" starkv report trace.json -o page --svg page
cmp trace.json "$top_srcdir/tests/report/format-1.json" || fail "the trace has changed"

echo "Control characters and long names."
change true '(.. | strings) |= (sub("layer0"; "a\u001b[2J\n\u009b\u202e%s") |
    sub("layer1|host1"; "層" * 200) | sub("host0"; "\u0007"))' >odd.json
succeeds starkv report odd.json trace.json
is_tidy
contains stdout 'a\x1b[2J\x0a\xc2\x9b\xe2\x80\xae%s'
contains stdout '層...層'
! grep -q $'[\x01-\x09\x0b-\x1f]' stdout || fail "a control character reached the terminal"
succeeds starkv report odd.json --json
json_holds '.runs[0].keys[0].key == "a\u001b[2J\n\u009b\u202e%s"'

echo "A hostile key, from a real run."
key="</script>\"\\"
ranks=1
! have_mpi || ranks=2
STARKV_TRACE=hostile.json succeeds on_ranks "$ranks" planted --hostile-key --layers 2 --steps 4
succeeds starkv report hostile.json
contains stdout "  $key  "
succeeds starkv report hostile.json --json
# shellcheck disable=SC2016 # jq's variable
json_holds '[.runs[0].keys[].key] | sort == [$key, "layer1"]' --arg key "$key"
! grep -q '<' stdout || fail "the JSON could end a script element"
