/* Bringing a file's pieces from rank 0 to the ranks that are to keep them. */
#ifndef SKV_OPS_CHECKPOINT_DEAL_H
#define SKV_OPS_CHECKPOINT_DEAL_H

#include "ops/checkpoint/keeper.h"
#include "ops/checkpoint/records.h"

/* On all ranks; `reader` is open on rank 0, and past the note. Reads and checks the rest of the
 * file. `staged` has an entry for each key of the file's catalog: null for one to pass over. */
void skv__deal(struct skv__party *party, struct skv__reader *reader,
               const struct skv__catalog *catalog, struct skv__staged *const *staged,
               bool only_values);

#endif
