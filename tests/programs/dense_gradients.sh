#!/usr/bin/env bash
# The dense examples' --export, --max-norm and --compression.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"

ranks=1
if have_mpi; then ranks=2; fi

weights_in() { # SAFETENSORS-FILE
    od -An -v -w4 -tf4 --endian=little -j "$(safetensors_data_at "$1")" "$1"
}

# A run's only step has 5/9 of the peak rate. Apart from the decay, it moves the weights by that
# rate times the limit.
write_small_data data
for program in mlp branched; do
    step=("$program" --data data --batch 4 --steps 1)
    succeeds "${step[@]}" --learning-rate 0 --export before
    succeeds on_ranks $ranks "${step[@]}" --learning-rate 1.8 --max-norm 0.5 --export after
    distance=$(paste <(weights_in before) <(weights_in after) |
        awk '{ sum += ($1 - $2) ^ 2 } END { print sqrt(sum) }')
    holds "($distance - 0.5) ^ 2 < 0.001 ^ 2"
done
has_tensor after classifier F32 $((257 * 10))
if sanitized; then exit; fi

need_fashion_mnist
succeeds on_ranks $ranks mlp --steps 60
exact=$(result accuracy)
exact_checksum=$(result checksum)
holds "$exact > 0.7"
succeeds on_ranks $ranks mlp --steps 60 --compression bfloat16
holds "$(result accuracy) > $exact - 0.01"
[[ $(result checksum) != "$exact_checksum" ]] || fail "nothing was rounded"
