#!/usr/bin/env bash
# mlp and branched go on from a checkpoint as if they had never stopped, and refuse a bad one.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"

ranks=1
if have_mpi; then ranks=2; fi

write_small_data data
small=(--data data --batch 4 --epochs 2 --learning-rate 0.001)

resumes_exactly $ranks mlp "${small[@]}"
if sanitized; then exit; fi
mv halfway saved
unbroken=$(test_loss)

# Other ranks add the same gradients in another order.
for other in 1 3; do
    have_mpi || break
    succeeds on_ranks $other mlp "${small[@]}" --resume saved
    contains stdout "resuming after step 2"
    holds "($(test_loss) - $unbroken) ^ 2 < 0.0001 ^ 2"
done

# Behind a store that only sums, a local one has the optimizer and the checkpoint.
succeeds mlp "${small[@]}" --resume saved --store teststore
holds "($(test_loss) - $unbroken) ^ 2 < 0.0001 ^ 2"

resumes_exactly $ranks mlp "${small[@]}" --optimizer adamw --compression 2bit --max-norm 1
resumes_exactly $ranks branched "${small[@]}" --compression bfloat16 --max-norm 1

# One file serves both options, and a finished run is only evaluated.
finished=$(result checksum)
again=(branched "${small[@]}" --compression bfloat16 --max-norm 1 --resume halfway --save halfway)
succeeds on_ranks $ranks "${again[@]}"
succeeds "${again[@]}"
contains stdout "nothing to train"
[[ $(result checksum) == "$finished" ]] || fail "the last checkpoint is not the end of the run"

resume=(mlp "${small[@]}" --resume)
fails 1 "No such file" on_ranks $ranks "${resume[@]}" absent
fails 1 "not a StarKV checkpoint" "${resume[@]}" data/train-images-idx3-ubyte
head -c 100000 saved >short
fails 1 "truncated" "${resume[@]}" short
cp saved damaged
printf damage | dd of=damaged bs=1 seek=100000 conv=notrunc status=none
fails 1 "checksum" on_ranks $ranks "${resume[@]}" damaged
fails 1 '"fc1"' on_ranks $ranks "${resume[@]}" halfway
fails 1 "saved by 'mlp --seed 1 --batch 4" on_ranks $ranks "${resume[@]}" saved --seed 2
fails 1 "has Adam, but had SGD" "${resume[@]}" saved --optimizer adam

# These are found before any training.
fails 1 "cannot write in absent" on_ranks $ranks mlp "${small[@]}" --save absent/file
[[ ! -s stdout ]] || fail "the training began"
fails 1 "is a folder" mlp "${small[@]}" --export data
fails 1 "would replace the checkpoint" "${resume[@]}" saved --export saved

# A run that diverges keeps a checkpoint whose loss was finite.
fails 1 diverged mlp --data data --batch 4 --steps 20 --learning-rate 1000 --save last
! grep -q 'step *20/20' stdout || fail "the run went on saving"
