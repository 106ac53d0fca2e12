#!/bin/sh
# Cross-compiles the kernels' checks for AArch64 and runs them under qemu-user.
set -eu

skip() {
    echo "skipped: $1 (Debian package $2)"
    exit 77
}

compiler=aarch64-linux-gnu-gcc
command -v "$compiler" >/dev/null || skip "no $compiler" gcc-aarch64-linux-gnu
[ -f "$("$compiler" -print-file-name=libc.a)" ] || skip "no AArch64 libc" libc6-dev-arm64-cross
command -v qemu-aarch64 >/dev/null || skip "no qemu-aarch64" qemu-user

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

(
    cd "${top_srcdir:-$(dirname "$0")/../..}"
    "$compiler" -std=c11 -O2 -ffp-contract=off -static -Wall -Wextra -Wpedantic -Wshadow \
        -Wstrict-prototypes -Wmissing-prototypes -Werror -I. -Iinclude -o "$scratch/checks" \
        ops/kernels/*.c runtime/dtype.c tests/kernels/arrays.c tests/kernels/checks.c \
        tests/kernels/conversions.c tests/kernels/gradients.c tests/kernels/*_passes.c \
        tests/kernels/model.c tests/kernels/standalone.c -lm
)
qemu-aarch64 "$scratch/checks" neon
