#!/usr/bin/env bash
# When one rank has bad data, every rank ends by itself, in failure, and long before a time-out.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"
need_mpi

# Hides the rank's status from the launcher, which would otherwise end the other rank.
cat >rank <<'SCRIPT'
mlp --batch 4 --steps 2 --data "$1"
echo "status $?"
SCRIPT

both_fail() { # RANK-0-DATA RANK-1-DATA
    STARKV_TIMEOUT=600 succeeds timeout 120 "${launcher[@]}" -n 1 sh rank "$1" : -n 1 sh rank "$2"
    [[ $(<stdout) == $'status 1\nstatus 1' ]] || fail "the ranks did not both fail"
}

write_small_data good
cp -r good bad
truncate -s 1000 bad/train-images-idx3-ubyte

both_fail good bad
contains stderr "rank 1: bad/train-images-idx3-ubyte: truncated"
contains stderr "rank 0: stopping because rank 1 failed"

both_fail missing good
contains stderr "rank 0: missing/train-images-idx3-ubyte[.gz]: No such file"
contains stderr "rank 1: stopping because rank 0 failed"

cp -r good other
{ idx_header 8 && bytes 1 1 1 1 1 1 1 1; } >other/train-labels-idx1-ubyte
both_fail good other
contains stderr "the ranks have different data files"
