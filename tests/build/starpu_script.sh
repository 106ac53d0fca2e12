#!/usr/bin/env bash
# tools/build-starpu builds only when something changed, and names what it cannot use.
source "$(dirname "$0")/common.sh"
script=${top_srcdir:?}/tools/build-starpu
unset MAKEFLAGS CFLAGS

# release VERSION: a tarball in StarPU's shape, whose configure leaves a line in the file `builds`.
release() {
    mkdir -p starpu/src/{core/perfmodel,drivers/cuda}
    touch starpu/src/core/perfmodel/perfmodel.c
    cat >starpu/configure <<SCRIPT
#!/bin/sh
PACKAGE_VERSION='$1'
echo "\$*" >>$PWD/builds
test ! -e $PWD/broken || { echo "configure: error: planted"; exit 1; }
echo 'all install: ; mkdir -p $PWD/prefix/lib && touch $PWD/prefix/lib/libstarpu-1.4.so' |
    tee Makefile >src/Makefile
SCRIPT
    chmod +x starpu/configure
    tar -czf "$1.tar.gz" starpu
}

build() { "$script" --without-cuda "$@" prefix; }

has_built() { (($(wc -l <builds) == $1)) || fail "not $1 builds: $(cat builds)"; }

for version in 1.3.10 1.4.7 1.4.8; do
    release $version
done

build --tarball=1.4.7.tar.gz
build --tarball=1.4.7.tar.gz
has_built 1
grep -q -- --disable-cuda builds || fail "--without-cuda did not reach StarPU"
build --tarball=1.4.8.tar.gz
has_built 2

touch broken
CFLAGS=-O1 expect_error planted build --tarball=1.4.8.tar.gz
rm broken
build --tarball=1.4.8.tar.gz # a failed build may have left anything in the prefix
has_built 4

expect_error "not a StarPU 1.4 release" build --tarball=1.3.10.tar.gz
expect_error "Unpacking" build --tarball=builds
expect_error "no such file" build --tarball=absent
expect_error "absent/bin/nvcc was not found" build --with-cuda=absent
expect_error "positive number" build --jobs=0
has_built 4
