#!/usr/bin/env bash
# The sdist becomes a wheel without Autoconf, and that wheel works away from the sources.
# The wheel gets this build's library, unless STARKV_TEST_LARGE asks to compile it again.
# shellcheck source=../common.sh
source "$(dirname "$0")/../common.sh"
[[ -n ${STARKV_TEST_PYTHON:-} ]] || skip "needs a Python with pip and hatchling in STARKV_TEST_PYTHON"
use_python numpy
library=$STARKV_LIBRARY
unset PYTHONPATH STARKV_LIBRARY MAKEFLAGS

version=$(sed -n 's/^#define PACKAGE_VERSION "\(.*\)"/\1/p' "$top_builddir/config.h")
sdist=$PWD/starkv-$version.tar.gz
pip() { "$python" -m pip --disable-pip-version-check --no-cache-dir "$@" --no-index --no-deps; }

succeeds env -C "$top_srcdir" "$python" -m hatchling build --target sdist --directory "$PWD"
if git -C "$top_srcdir" ls-files ':!.*' >tracked 2>/dev/null; then
    left_out=$(comm -23 <(sort tracked) <(tar -tf "$sdist" | cut -d/ -f2- | sort))
    [[ -z $left_out ]] || fail "the sdist leaves these out; see pyproject.toml: $left_out"
fi

mkdir programs
for program in aclocal autoconf autoheader automake autoreconf; do
    ln -s /bin/false "programs/$program"
    export "${program^^}=false"
done
if [[ ${STARKV_TEST_LARGE:-} != 1 ]]; then
    # A dry run still finds a missing source, or a reason to run Automake.
    cat >programs/make <<SHELL
#!/bin/sh
case "\$*" in *libstarkv.la) ;; *) exec "$(command -v make)" "\$@" ;; esac
"$(command -v make)" --dry-run "\$@" >/dev/null && mkdir -p .libs && cp "$library" .libs
SHELL
    chmod +x programs/make
fi
export PATH=$PWD/programs:$PATH

STARKV_CONFIGURE_FLAGS="CC='/no such folder/cc'" \
    fails 1 "C compiler cannot create executables" pip wheel --no-build-isolation "$sdist"
contains stderr "StarKV was not built: ./configure failed"

ranks=2 flags="--without-cuda --without-opencl"
have_mpi || ranks=1 flags+=" --without-mpi"
STARKV_CONFIGURE_FLAGS=$flags succeeds pip wheel --no-build-isolation "$sdist"
succeeds pip install --target site "starkv-$version-py3-none-linux_$(uname -m).whl"
PYTHONPATH=$PWD/site succeeds on_ranks "$ranks" "$python" \
    "$top_srcdir/tests/python/package/installed.py" site "$version" "$ranks"
