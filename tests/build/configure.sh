#!/usr/bin/env bash
# configure names the package of what is missing, and does without what is optional.
source "$(dirname "$0")/common.sh"
[[ ! -f ${top_srcdir:?}/config.status ]] || skip "the source folder itself is configured"

# A machine with no MPI wrapper, whose pkg-config lacks the modules that match $HIDDEN.
mkdir bin
printf '#!/bin/sh\nexit 127\n' >bin/mpicc
cat >bin/pkg-config <<SCRIPT
#!/usr/bin/env bash
[[ \$* =~ \$HIDDEN ]] && exit 1
exec $(command -v "$PKG_CONFIG") "\$@"
SCRIPT
chmod +x bin/*
export PATH=$PWD/bin:$PATH PKG_CONFIG=$PWD/bin/pkg-config
unset MPICC MPIEXEC

# without MODULES FLAG...
without() { HIDDEN=$1 "$top_srcdir/configure" "${@:2}"; }

without 'mpi|cunit|openblas' --config-cache --without-mpi >summary
grep -E 'MPI +no' summary || fail "the summary does not say that MPI is off"
grep -E 'CUnit +no .*libcunit1-dev' summary || fail "the summary does not name CUnit's package"
grep -E 'OpenBLAS +no .*libopenblas-dev' summary || fail "the summary does not name OpenBLAS's"
if grep '^#define HAVE_MPI ' config.h; then
    fail "--without-mpi left MPI on"
fi

expect_error libhwloc-dev without hwloc --config-cache
expect_error libstarpu-dev without starpu --config-cache
expect_error zlib1g-dev without zlib --config-cache
if ! $CC -E - <<<'#include <mpi.h>' >/dev/null 2>&1; then # else MPI cannot be hidden
    expect_error libopenmpi-dev without mpi --config-cache
fi
expect_error "exact arithmetic" without mpi --without-mpi CFLAGS=-ffast-math
