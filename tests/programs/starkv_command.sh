#!/usr/bin/env bash
# The starkv command: help, mistakes, info and bench idle.
# shellcheck source=tests/programs/common.sh
source "$(dirname "$0")/common.sh"

for command in "" info bench "bench idle"; do
    read -ra words <<<"starkv $command"
    succeeds "${words[@]}" --help
    contains stdout "Usage: ${words[*]} "
    succeeds "${words[@]}" --version
    grep -Eqx 'StarKV [0-9]+\.[0-9]+\.[0-9]+' stdout || fail "no version"
done

fails 2 "Usage: starkv COMMAND" starkv
fails 2 "starkv: unknown command 'dance'" starkv dance
fails 2 "starkv bench: unknown command 'dance'" starkv bench dance
fails 2 "a command must come before '--json'" starkv --json info
fails 2 "starkv info: unknown option '--xml'" starkv info --xml
fails 2 "--seconds takes a number" starkv bench idle --seconds 0
fails 1 "cannot write to standard output" sh -c 'starkv info >/dev/full'

STARKV_KERNELS=reference STARKV_SCHEDULE=fifo succeeds starkv info
grep -Eqx 'kernel_set +reference' stdout || fail "wrong kernel set"
grep -Eqx 'schedule +fifo' stdout || fail "wrong schedule"

grep -Eqx 'starpu_version +1\.[0-9.]+' stdout || fail "no StarPU version"
for name in mpi cuda nccl opencl; do
    grep -Eqx "$name +(yes|no: .+)" stdout || fail "nothing about $name"
done

STARKV_DEVICES=tpu fails 1 "must be auto, none, cuda or opencl" starkv info
export POCL_DEVICES="pthread pthread"
if STARKV_DEVICES=opencl:1 starkv info >stdout; then
    grep -Eqx 'devices\.0\.ordinal +1' stdout || fail "wrong device"
    STARKV_DEVICES=opencl:0,1 succeeds starkv info --json
    is_json_object
    holds "$(json_field device_count) == 2 && $(json_field memory_nodes) == 3"
fi

for ranks in 1 2; do
    ((ranks == 1)) || have_mpi || break

    succeeds on_ranks $ranks starkv info --json
    is_json_object
    for name in version kernel_set cpus policy; do json_field $name; done
    holds "$(json_field ranks) == $ranks && $(json_field workers) >= 1"

    succeeds on_ranks $ranks starkv bench idle --seconds 0.3 --json
    is_json_object
    # Loose enough for a busy machine; a thread that spins would still exceed it.
    holds "$(json_field ranks) == $ranks && $(json_field cpu_percent) < 15"
done
