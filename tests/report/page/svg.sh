#!/usr/bin/env bash
# The SVG of starkv report. The pages are written too, so that the sanitizers see their code.
# shellcheck source=tests/programs/common.sh
source "${top_srcdir:?}/tests/programs/common.sh"

command -v python3 >/dev/null || skip "python3 was not found"
python3 -B "$top_srcdir/tests/report/page/test_svg.py"
