#!/usr/bin/env bash
# starkv.torch in one process, without a launcher.
# shellcheck source=tests/python/common.sh
source "$(dirname "$0")/../common.sh"

run_pytest torch 1 "$top_srcdir/tests/python/torch/test_alone.py"
