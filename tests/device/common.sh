# shellcheck shell=bash
# Sourced by the scripts that run tests on devices.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?run this through make check}/tests/programs/common.sh"

# Skips the test unless `starkv info` starts with those devices.
use_devices() { # STARKV_DEVICES
    export STARKV_DEVICES=$1
    starkv info >stdout 2>stderr || skip "$(<stderr)"
}

use_pocl() {
    export POCL_DEVICES="pthread pthread"
    use_devices opencl
}

on_double() { # GPUS PROGRAM ARGUMENT...
    STARKV_DEVICES=cuda "$top_builddir/tests/double/run" "$1" "$top_builddir/$2" "${@:3}"
}
