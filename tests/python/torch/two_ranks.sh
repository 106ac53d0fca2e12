#!/usr/bin/env bash
# starkv.torch against DistributedDataParallel. One job runs it all, as PyTorch is slow to import.
# shellcheck source=tests/python/common.sh
source "$(dirname "$0")/../common.sh"

tests=$top_srcdir/tests/python/torch
run_pytest torch 2 "$tests" --ignore "$tests/test_alone.py" "$@"
