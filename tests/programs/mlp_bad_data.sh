#!/usr/bin/env bash
# mlp reads plain and compressed files alike, and names the file and the cause for a bad one.
# shellcheck source=tests/programs/mlp_common.sh
source "$(dirname "$0")/mlp_common.sh"

images='train-images-idx3-ubyte'
labels='train-labels-idx1-ubyte'
write_small_data good
train=(mlp --data data --batch 4 --steps 2)

start_afresh() {
    rm -rf data
    cp -r good data
}

refused() { # MESSAGE
    fails 1 "$1" "${train[@]}"
    start_afresh
}

start_afresh
succeeds "${train[@]}"
plain=$(result checksum)
gzip data/*
succeeds "${train[@]}"
[[ $(result checksum) == "$plain" ]] || fail "compressed files give other weights"

rm -r data
refused "data/${images}[.gz]: No such file or directory; install Debian's dataset-fashion-mnist"
rm data/t10k-labels-idx1-ubyte
refused "data/t10k-labels-idx1-ubyte[.gz]: No such file"
mkdir data/$images.gz
refused "cannot read data/$images.gz: Is a directory"

: >data/$images
refused "data/$images: the file is empty"
head -c 10 good/$images >data/$images
refused "data/$images: too short for an IDX header"
head -c 1000 good/$images >data/$images
refused "data/$images: truncated: it has 984 of its 6272 bytes"
echo >>data/$labels
refused "data/$labels: corrupt: more data than the header's 8 bytes"

# A gzip file ends with four bytes of CRC and four of length.
gzip <good/$images >whole.gz
for missing in 1 8 40; do
    head -c -$missing whole.gz >data/$images.gz
    refused "data/$images.gz: truncated: the gzip stream ends early"
done
{ head -c -8 whole.gz && printf 'CRC?' && tail -c 4 whole.gz; } >data/$images.gz
refused "data/$images.gz: incorrect data check: the gzip stream is corrupt"
gzip <whole.gz >data/$images.gz
refused "data/$images.gz: compressed twice"

# zlib takes another path for large reads.
{ idx_header 2000 28 28 && head -c $((2000 * 784)) /dev/zero; } | gzip >large.gz
head -c -4 large.gz >data/$images.gz
refused "data/$images.gz: truncated: the gzip stream ends early"

echo '<html>Not Found</html>' >data/$images.gz
refused "data/$images.gz: not an IDX file"
bytes 0 0 13 3 >data/$images
refused "data/$images: its elements have type 0x0d"
cp good/$labels data/$images
cp good/$images data/$labels
refused "data/$images: the array is 1-dimensional, not 3-dimensional; are images and labels swapped?"
{ idx_header 8 14 56 && pixels $((8 * 784)); } >data/$images
refused "data/$images: the images are 14x56, not 28x28"
idx_header 0 28 28 >data/$images
refused "data/$images: it holds no images"
idx_header 4294967295 28 28 >data/$images
refused "data/$images: truncated: it has 0 of"
idx_header 4294967295 4294967295 4294967295 >data/$images
refused "data/$images: the header gives an impossible size"

{ idx_header 8 && bytes 0 1 10 3 4 5 6 7; } >data/$labels
refused "data/$labels: label 3 of 8 is 10, not a class from 0 to 9"
cp good/t10k-labels-idx1-ubyte data/$labels
refused "data/$labels: 4 labels for the 8 images of data/$images"
