#!/usr/bin/env bash
# Whichever rank meets bad data, every rank reports its place and cause, and ends by itself.
# shellcheck source=tests/programs/sparse_common.sh
source "$(dirname "$0")/sparse_common.sh"
need_mpi

# Hides the rank's status from the launcher, which would otherwise end the other rank.
cat >rank <<'SCRIPT'
factorization_machine "$@"
echo "status $?"
SCRIPT

job_fails() { # MESSAGE LAUNCHER-ARGUMENT...
    STARKV_TIMEOUT=600 succeeds timeout 120 "${launcher[@]}" "${@:2}"
    [[ $(grep -cx 'status 1' stdout) == 2 ]] || fail "the ranks did not both fail"
    contains stderr "rank 0: $1"
    contains stderr "rank 1: $1"
}

both_fail() { # MESSAGE TRAIN TEST [OPTION...]
    job_fails "$1" -n 2 sh rank --train "$2" --test "$3" "${@:4}"
}

printf '0 1:1\n1 2:1\n0 1:1\n1 2:1\n' >good
printf '0 1:1\n1 2:1\n0 1:nan\n1 2:\n' >bad
both_fail "bad:3: value 'nan' is not finite" bad good --store dist_async
if sanitized; then exit; fi

cp good only.0
both_fail "only.1: cannot open" good 'only.{rank}'

# Each part has two classes, but not the same two.
cp good labels.0
printf '1 1:1\n1 1:1\n-1 2:1\n' >labels.1
both_fail "labels.1:3: label -1 is a third class" 'labels.{rank}' good

job_fails "" -n 1 sh rank --train good --test good : -n 1 sh rank --train labels.1 --test good
contains stderr "good: the ranks have different data files"

# One rank fails in mid-epoch, while the other has steps to go.
cp good huge.0
printf '0 1:1e30 2:1e30\n' >huge.1
overflow="a score has overflowed"
both_fail "$overflow" 'huge.{rank}' good --batch 2 --by-hand

# In a graph the failure travels with the gradients, and the message also tells its way.
for store in dist_sync dist_async; do
    both_fail "" 'huge.{rank}' good --batch 2 --store $store
    [[ $(grep -c "failed on rank 1: $overflow" stderr) == 2 ]] || fail "a rank lacks the cause"
done
