/* What the seeded test of the reader and its libFuzzer target share. */
#ifndef SKV_TESTS_CHECKPOINT_FUZZING_H
#define SKV_TESTS_CHECKPOINT_FUZZING_H

#include "files.h"

enum {
    PREAMBLE_BYTES = 16,
    HEAD_BYTES = 32
};

/* Where the record after the one at `offset` begins; 0 if that one is not whole. */
size_t next_record(struct blob file, size_t offset);

/* Puts the records' numbers and checksums right, so that a change gets past them. */
void reseal(struct blob file);

/* Loads the file into a new store of that type. A refusal must have a cause and leave no key. What
 * is accepted must come out of a second save and load unchanged. Rank 0 overwrites `path`. */
bool try_file(skv_runtime *runtime, const char *type, const char *path, struct blob file);

#endif
