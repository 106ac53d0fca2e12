#!/usr/bin/env bash
# starkv bench device, which checks its own sums, at a small size on PoCL.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?}/tests/programs/common.sh"

fails 1 "one device" starkv bench device --device none
fails 1 "cuda" starkv bench device --device cuda:99

STARKV_DEVICES=opencl:0 starkv info >stdout 2>stderr || skip "no OpenCL device: $(<stderr)"
succeeds starkv bench device --device opencl:0 --mib 1 --rounds 1 --json
is_json_object
for kernel in sum convert adam retain row_sum; do
    holds "$(json_field "${kernel}_gb_per_s") > 0"
    holds "$(json_field "${kernel}_over_copy") > 0"
done
