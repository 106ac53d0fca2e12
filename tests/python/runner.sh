#!/usr/bin/env bash
# When one rank fails while the other is stuck, run_pytest ends the job and shows the failure.
# shellcheck source=common.sh
source "$(dirname "$0")/common.sh"
need_mpi
use_python numpy

cat >test_one_fails.py <<'PYTHON'
import os
import threading

import pytest


@pytest.fixture
def stuck_teardown():
    yield
    threading.Event().wait(60)
    open("waited", "w").close()


def test_the_first_rank_here_fails(stuck_teardown):
    print("its own", "output")
    try:
        os.mkdir("first")
    except FileExistsError:
        return
    assert 1 + 1 == 3
PYTHON

exits_with 1 run_pytest numpy 2 test_one_fails.py
contains stdout "assert (1 + 1) == 3"
contains stdout "its own output"
[[ ! -e waited ]] || fail "the job outlasted the failure"
