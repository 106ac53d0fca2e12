#!/bin/sh
# usage: tests/double/run DEVICES COMMAND...
# Runs a command on the test double of CUDA and NCCL, with that many GPUs. See control.h.
set -eu

case $#:${1-} in
[01]:* | *: | *:*[!0-9]*)
    echo "usage: $0 DEVICES COMMAND..." >&2
    exit 2
    ;;
esac

LD_LIBRARY_PATH=$(dirname "$(realpath "$0")")/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
export LD_LIBRARY_PATH STARKV_DOUBLE_DEVICES="$1"
# What the caller had chosen were real GPUs.
unset CUDA_VISIBLE_DEVICES
shift
exec "$@"
