/* The built-in back end. Every slice of a key has one owner among the ranks, which sums and updates
 * it. A single-process store is the same thing with one rank. */
#ifndef SKV_OPS_SHARDED_SHARDED_H
#define SKV_OPS_SHARDED_SHARDED_H

#include "ops/backend.h"

extern const struct skv__backend skv__sharded_backend;

#endif
