#!/usr/bin/env bash
# starkv.create against MXNet's own stores, and StarKV as a store of MXNet, in one process.
# shellcheck source=../common.sh
source "$(dirname "$0")/../common.sh"
here=$top_srcdir/tests/python/mxnet

run_pytest mxnet 1 "$here/test_oracle.py" "$here/test_differences.py"
