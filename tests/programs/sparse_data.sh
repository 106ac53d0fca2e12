#!/usr/bin/env bash
# Generated data, unusual data and bad data, through the whole programs on one rank.
# shellcheck source=tests/programs/sparse_common.sh
source "$(dirname "$0")/sparse_common.sh"

# Written data trains as generated data does, also when compressed and with other labels.
succeeds factorization_machine --examples 500 --write-data log
generated=$(outcome)
sed 's/^0/-1/; s/^1/+1/' log.train | gzip >signed.train
sed 's/^0/-1.0/' log.test >signed.test
succeeds factorization_machine --train signed.train --test signed.test
has_outcome "$generated"

printf '0 18446744073709551615:1 5:1\n1 9007199254740991:1 5:1\n' >hashed
succeeds factorization_machine --train hashed --test hashed --factors 128
contains stdout "indices of 2^53 and more are hashed"
contains stdout "with 9007199254740992 features"
holds "$(result auc) == 1"

printf '0 1:1\n1 2:1\n' >good
fails 1 "signed.test:" linear --train good --test signed.test
contains stderr "label -1 is a third class, after 0 and 1"
if sanitized; then exit; fi

printf '0 1:1 70:1\n1 2:1 80:1\n' >unseen
succeeds linear --train good --test good
seen_loss=$(result logloss)
succeeds linear --train good --test unseen
contains stdout "with 81 features"
holds "$(result logloss) == $seen_loss"

printf '1 2:1\n' >positive
succeeds linear --train good --test positive
contains stdout "all of one class"
[[ $(result auc) == nan ]] || fail "an AUC of one class"

printf '0\n1\n' >featureless
succeeds factorization_machine --train featureless --test featureless
holds "$(result auc) == 0.5 && $(result logloss) == 0.6931"

touch empty
printf '# nothing\n\n' >comments
fails 1 "empty: the file is empty" linear --train empty --test good
fails 1 "comments: the file is empty" linear --train good --test comments
fails 1 "positive: every label is 1" linear --train positive --test good
fails 1 "cannot create log.train: File exists" linear --examples 10 --write-data log
fails 2 "give both --train and --test" linear --train good
fails 2 "are for generated data" linear --train good --test good --examples 10
fails 2 "unknown option '--factors'" linear --factors 4

# Clicks depend on pairs of features, which only the factorization machine can learn.
succeeds linear --examples 40000 --epochs 2
linear_auc=$(result auc)
for batch in 512 64; do
    succeeds factorization_machine --examples 40000 --epochs 2 --batch "$batch"
    holds "$linear_auc > 0.65 && $(result auc) > $linear_auc + 0.01"
done
