# shellcheck shell=bash
# Sourced by the tests of the mlp and branched examples.
# shellcheck source=tests/programs/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
need_blas

need_fashion_mnist() {
    local directory
    directory=$(sed -n 's/^#define FASHION_MNIST_DIR "\(.*\)"$/\1/p' "$top_builddir/config.h")
    [[ -d $directory ]] || skip "Fashion-MNIST is not in $directory"
}

# A value from the last line, whose form this checks.
result() { # NAME
    tail -n 1 stdout | grep -Ex 'accuracy=[01]\.[0-9]+ step_ms=[0-9.]+ checksum=[0-9a-f]{8}' |
        grep -Eo "$1=[^ ]+" | cut -d= -f2 || fail "the last line is not a result"
}

test_loss() { awk '/^test loss/ { print $3 }' stdout; }

all_schedules_agree() { # RANKS COMMAND...
    local expected schedule
    STARKV_SCHEDULE=priority succeeds on_ranks "$@"
    expected=$(result checksum)
    for schedule in fifo serial; do
        STARKV_SCHEDULE=$schedule succeeds on_ranks "$@"
        [[ $(result checksum) == "$expected" ]] || fail "$schedule differs on $1 ranks"
    done
}

bytes() { # VALUE...
    printf '%b' "$(printf '\\x%02x' "$@")"
}

idx_header() { # EXTENT...
    local extent
    bytes 0 0 8 $#
    for extent; do
        bytes $((extent >> 24)) $((extent >> 16 & 255)) $((extent >> 8 & 255)) $((extent & 255))
    done
}

pixels() { # COUNT
    awk -v count="$1" 'BEGIN { for (i = 0; i < count; i++) printf "%c", 1 + i * i % 127 }'
}

# Plain files with eight training images and four test images.
write_small_data() { # DIRECTORY
    mkdir "$1"
    { idx_header 8 28 28 && pixels $((8 * 784)); } >"$1/train-images-idx3-ubyte"
    { idx_header 8 && bytes 0 1 2 3 4 5 6 9; } >"$1/train-labels-idx1-ubyte"
    { idx_header 4 28 28 && pixels $((4 * 784)); } >"$1/t10k-images-idx3-ubyte"
    { idx_header 4 && bytes 0 1 2 3; } >"$1/t10k-labels-idx1-ubyte"
}
