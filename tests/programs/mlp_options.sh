#!/usr/bin/env bash
# mlp's command line.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"

succeeds mlp --batch 7 --help
contains stdout "(default: 256)"

fails 2 "unknown option '--colour'" mlp --colour
fails 2 "unknown option '-x'" mlp -xy
fails 2 "unexpected argument 'data'" mlp data
fails 2 "--epochs needs a value" mlp --epochs
fails 2 "--data needs a value" mlp --data ''
fails 2 "takes no value" mlp --help=yes
fails 2 "--epochs takes an integer from 1 to 1000000, not '0'" mlp --epochs 0
fails 2 "not '2x'" mlp --epochs=2x
fails 2 "not '99999999999999999999'" mlp --seed 99999999999999999999
fails 2 "--learning-rate takes a number" mlp --learning-rate nan
fails 2 "--compression takes none|bfloat16|float16|2bit|1bit, not 'zip'" mlp --compression zip
fails 2 "--optimizer takes sgd|adam" mlp --optimizer lion
fails 2 "--max-norm takes a number" mlp --max-norm 0
fails 2 "--stop-after takes an integer" mlp --stop-after -1
fails 2 "--resume needs a value" mlp --resume ''

write_small_data data
STARKV_TRACE=trace.json succeeds mlp --data data --batch 3 --epochs 2
contains stdout "epoch 2  step    4/4"
for name in fc1 'forward fc4' 'backward fc1' evaluate; do
    contains trace.json "\"$name\""
done
fails 1 "--batch 9 is not between" mlp --data data --batch 9
fails 1 "diverged" mlp --data data --batch 4 --steps 20 --learning-rate 1000
fails 1 "nonesuch" mlp --data data --store nonesuch

if have_mpi; then
    fails 1 "--batch 1 is not between" on_ranks 2 mlp --data data --batch 1
    fails 1 "cannot join 2 ranks" on_ranks 2 mlp --data data --store local
fi
