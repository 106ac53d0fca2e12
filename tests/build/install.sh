#!/usr/bin/env bash
# An installed StarKV is complete, serves an outside program through pkg-config, and uninstalls.
source "$(dirname "$0")/common.sh"

stage=$PWD/stage
MAKEFLAGS='' make --silent -C "${top_builddir:?}" install DESTDIR="$stage"

pc_file=$(find "$stage" -name starkv.pc)
[[ -f $pc_file ]] || fail "starkv.pc was not installed"
staged() {
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=${pc_file%/*} PKG_CONFIG_SYSROOT_DIR=$stage \
        "$PKG_CONFIG" "$@" starkv
}
header=$(find "$stage" -name starkv.h)
library=$(find "$stage" -name 'libstarkv.so' -o -name libstarkv.a | head -n 1)
diff -r -x '*~' "${top_srcdir:?}/include" "${header%/*}" || fail "the installed headers differ"

read -ra compile <<<"$CC $SANITIZER_CFLAGS -std=c11 -Wall -Wextra -Werror"
read -ra flags <<<"$(staged --cflags --libs)"
[[ $library == *.so ]] || read -ra flags <<<"$(staged --static --cflags --libs)"
"${compile[@]}" "$top_srcdir/tests/build/outside.c" "${flags[@]}" -o outside
version=$(LD_LIBRARY_PATH=${library%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} ./outside)
[[ $version == "$(staged --modversion)" ]] || fail "the library is $version, but starkv.pc is not"

# Each header stands alone; the one for StarPU's users with the module that starkv.pc names.
read -ra own <<<"$(staged --cflags)"
read -ra starpu <<<"$("$PKG_CONFIG" --cflags "$(staged --variable=starpu_module)")"
for file in "${header%.h}"/*.h; do
    flags=("${own[@]}")
    [[ $file != */starpu.h ]] || flags+=("${starpu[@]}" -D_GNU_SOURCE -w)
    "${compile[@]}" "${flags[@]}" -fsyntax-only -x c - <<<"#include <starkv/${file##*/}>"
done

MAKEFLAGS='' make --silent -C "$top_builddir" uninstall DESTDIR="$stage"
left=$(find "$stage" ! -type d)
[[ -z $left ]] || fail "make uninstall left $left"
