#!/usr/bin/env bash
# The Python package with arrays on the GPUs of the CUDA test double.
# shellcheck source=../common.sh
source "${top_srcdir:?}/tests/python/common.sh"

use_python numpy
STARKV_DEVICES=cuda "$top_builddir/tests/double/run" 2 "$python" -m pytest -p no:cacheprovider \
    "$top_srcdir/tests/python/binding/test_cuda.py"
