/* The sharded back end's side of checkpoints. Nothing else runs on the store meanwhile, so only
 * what the watchdog also reads needs the engine's lock. */
#ifndef SKV_OPS_SHARDED_KEEPER_H
#define SKV_OPS_SHARDED_KEEPER_H

#include "ops/checkpoint/keeper.h"

extern const struct skv__keeper skv__sharded_keeper;

/* restore.c */
struct skv__staged *skv__restore_stage(struct skv__key *front,
                                       const struct skv__initializer *initializer,
                                       bool only_values);
void skv__restore_take(struct skv__party *party, struct skv__staged *staged,
                       const struct skv__piece *piece);
void skv__restore_complete(struct skv__party *party, struct skv__staged *staged);
void skv__restore_discard(struct skv__staged *staged);
void skv__restore_commit(struct skv__staged *staged);

#endif
