# shellcheck shell=bash
# Sourced by each test in this folder. Gives it a scratch folder, and works there.
set -euo pipefail
: "${top_srcdir:?run this test with make check}" "${top_builddir:?}"

fail() {
    echo "failed: $*" >&2
    exit 1
}

skip() {
    echo "skipped: $*"
    exit 77
}

# expect_error TEXT COMMAND...: COMMAND must fail, and say TEXT on standard error.
expect_error() {
    local text=$1
    shift
    if "$@" >stdout 2>stderr; then
        fail "this should not succeed: $*"
    fi
    cat stderr
    grep -qF -- "$text" stderr || fail "no '$text' in the error of: $*"
}

# Not under /tmp, where a cluster may forbid running programs.
scratch=$(mktemp -d "$top_builddir/scratch.XXXXXX")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
