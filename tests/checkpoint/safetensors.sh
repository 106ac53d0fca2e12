#!/usr/bin/env bash
# The safetensors package reads what StarKV exports. STARKV_TEST_PYTHON names a Python that must
# have it.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?}/tests/programs/common.sh"
python=${STARKV_TEST_PYTHON:-python3}
[[ -n ${STARKV_TEST_PYTHON:-} ]] || python3 -c 'import numpy, safetensors' 2>/dev/null ||
    skip "needs python3 with the packages safetensors and numpy"

check_export() { # RANKS TYPE
    succeeds on_ranks "$1" "$top_builddir/tests/checkpoint/sample" "$2" create step \
        export all all.safetensors export some some.safetensors save saved.skv
    succeeds "$python" -B "$top_srcdir/tests/checkpoint/check_export.py" saved.skv \
        all.safetensors some.safetensors
}

check_export 1 local
! have_mpi || check_export 3 dist_sync
