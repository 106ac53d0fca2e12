#!/usr/bin/env bash
# A CUDA build that finds no GPU runs every type of store but NCCL's on the CPUs.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/device/common.sh"

export STARKV_DEVICES=auto CUDA_VISIBLE_DEVICES=
"$top_builddir/tests/test_dense" pushpull_sums_into_repeated_outputs_and_in_place
"$top_builddir/tests/test_sparse" retain_takes_rows_in_both_forms
"$top_builddir/tests/test_property" device_follows_the_model
