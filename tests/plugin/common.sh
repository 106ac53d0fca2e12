# shellcheck shell=bash
# Sourced by the scripts in this folder, which work as a plug-in's author does: with an installed
# StarKV, and with nothing but pkg-config to find it.
# shellcheck source=../programs/common.sh
source "${top_srcdir:?run this through make check}/tests/programs/common.sh"

[[ -f $top_builddir/.libs/libstarkv.so ]] || skip "this build has no shared library"

# `make check` has built all that this needs, so it only reads the build tree, and several tests may
# do it at once.
install_starkv() {
    local stage=$scratch/stage file
    MAKEFLAGS='' make --silent -C "$top_builddir" install DESTDIR="$stage" >stdout 2>stderr ||
        fail "make install"
    file=$(find "$stage" -name starkv.pc)
    sed -Ei "s#^(prefix|exec_prefix|libdir|includedir)=/#\\1=$stage/#" "$file"
    export PKG_CONFIG_PATH=${file%/*}
    LD_LIBRARY_PATH=$("$PKG_CONFIG" --variable=libdir starkv)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
    export LD_LIBRARY_PATH
    file=$(find "$stage" -type f -name starkv)
    PATH=${file%/*}:$PATH
}

export CFLAGS="$SANITIZER_CFLAGS -std=gnu11 -O1 -Wall -Wextra -Werror"

build_plugin() { # OBJECT SOURCE...
    local compile flags
    read -ra compile <<<"$CC $CFLAGS"
    read -ra flags <<<"$("$PKG_CONFIG" --cflags --libs starkv) \
        $("$PKG_CONFIG" --variable=mpi_cflags starkv) $("$PKG_CONFIG" --variable=mpi_libs starkv)"
    succeeds "${compile[@]}" -shared -fPIC -o "$@" "${flags[@]}"
}

conforms() { # RANKS SUMMARY ARGUMENT...
    succeeds on_ranks "$1" starkv conform "${@:3}"
    contains stdout ": $2"
}

is_caught() { # RANKS CHECK MESSAGE ARGUMENT...
    exits_with 1 on_ranks "$1" starkv conform "${@:4}"
    grep -E "^$2 +failed: " stdout | grep -qF -- "$3" || fail "'$2' did not fail with: $3"
}
