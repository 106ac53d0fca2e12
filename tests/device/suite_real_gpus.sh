#!/usr/bin/env bash
# The stores' tests on this host's GPUs. Ranks share them if there are few.
# shellcheck source=common.sh
source "${top_srcdir:?}/tests/device/common.sh"

use_devices cuda
"$top_builddir/tests/device/suite"
