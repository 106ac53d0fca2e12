#!/usr/bin/env bash
# The page of starkv report in headless Chromium.
# shellcheck source=tests/programs/common.sh
source "${top_srcdir:?}/tests/programs/common.sh"

[[ -z ${SANITIZER_CFLAGS:-} ]] || skip "the page is the same without sanitizers"
command -v chromedriver >/dev/null || skip "needs Debian's chromium and chromium-driver"
for python in python3 /usr/bin/python3 ""; do
    [[ -n $python ]] || skip "needs Debian's python3-selenium"
    ! "$python" -c 'from selenium.webdriver import Keys' 2>/dev/null || break
done

ranks=1
! have_mpi || ranks=2
succeeds on_ranks "$ranks" env STARKV_TRACE=real.json "$top_builddir/tests/report/planted" \
    --hostile-key --steps 6 --compute-ms 20

LC_ALL=C.UTF-8 "$python" -B "$top_srcdir/tests/report/page/test_page.py"
