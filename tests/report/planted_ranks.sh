#!/usr/bin/env bash
# The report names a slow rank and a slow updater in real runs, and accuses no healthy run.
# shellcheck source=planted_common.sh
source "${top_srcdir:?run this through make check}/tests/report/planted_common.sh"

slow=(planted --layers 3 --steps 5 --compute-ms 45 --slowdown 4)

names_slow_rank() { # RANK
    json_holds ".verdicts[0] | .cause == \"slow_rank\" and .rank == $1"
    json_holds ".ranks | max_by(.blamed_ms).rank == $1"
    json_holds '.keys[0].key == "layer0"'
}

report_on on_ranks 2 "${slow[@]}" --slow-rank 0
names_slow_rank 0
json_holds '.steps.source == "marked"'

report_on on_ranks 3 "${slow[@]}" --slow-rank 2 --tasks --no-marks
names_slow_rank 2
json_holds '.steps.source == "inferred"'

report_on on_ranks 2 planted --layers 2 --steps 4 --compute-ms 15 --update-ms 120 --commit --no-marks
json_holds '.verdicts[0].cause == "updates" and .steps.source == "committed"'

report_on on_ranks 2 planted --layers 2 --steps 4 --compute-ms 450 --bytes 4096 --tasks
json_holds '[.verdicts[].cause] == ["compute"] and .inversions == []'
