#!/usr/bin/env bash
# The README's first C block is the first example, from its first #include on.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

awk '/^```/ && inside { exit } inside; /^```c$/ { inside = 1 }' "$top_srcdir/README.md" >quoted
sed -n '/^#include/,$p' "$top_srcdir/examples/first.c" | diff - quoted ||
    fail "README.md (>) differs from examples/first.c (<)"
