#!/bin/sh
# The runtime's devices on two GPUs of the CUDA test double.
set -eu

export STARKV_DEVICES=cuda
for program in test_compute test_cuda test_damage test_memory test_start test_work; do
    "${top_builddir:?}"/tests/double/run 2 "$top_builddir/tests/device/$program"
done
