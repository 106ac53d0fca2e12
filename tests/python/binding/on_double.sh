#!/usr/bin/env bash
# The Python package with arrays on the GPUs of the CUDA test double.
preloads_sanitizer=true
# shellcheck source=../common.sh
source "${top_srcdir:?}/tests/python/common.sh"

use_python numpy
if sanitized; then
    sanitizer=$($CC -print-file-name=libasan.so)
    [[ $SANITIZER_CFLAGS == *address* && -f $sanitizer ]] || skip "cannot preload the sanitizer"
    export LD_PRELOAD=$sanitizer ASAN_OPTIONS=$ASAN_OPTIONS:detect_leaks=0 # Python leaks
fi
STARKV_DEVICES=cuda "$top_builddir/tests/double/run" 2 "$python" -m pytest -p no:cacheprovider \
    "$top_srcdir/tests/python/binding/test_cuda.py"
