# shellcheck shell=bash
# Sourced by the scripts that run PyTorch on test hosts.
set -euo pipefail
export LC_ALL=C

source=$(dirname "$(realpath "$0")")/..
build=$(realpath -m "${STARKV_BUILD_DIR:-$source/build}")
program=bench/$(basename "$0")

die() {
    echo "$program: $*" >&2
    exit 2
}

need_root() { ((EUID == 0)) || die "only root can make test hosts. Run this with sudo."; }

# Sets `python` to an interpreter that has torch and numpy.
make_environment() {
    local environment=$build/bench/venv
    python=$environment/bin/python
    "$python" -c 'import numpy, torch' 2>/dev/null && return
    echo "$program: installing PyTorch in $environment" >&2
    python3 -m venv "$environment" || die "cannot make $environment. Install python3-venv."
    "$python" -m pip install --quiet numpy torch >&2
}
