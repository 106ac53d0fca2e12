/* Row ids with the skew of a click log. */
#ifndef TOOLS_ZIPF_H
#define TOOLS_ZIPF_H

#include "examples/common/random.h"

/* Each id is an unbounded Zipf(1.1) draw times 2654435761, modulo 2^64 and then `rows`. */
void zipf_fill(struct random *random, int64_t *ids, size_t count, int64_t rows);

#endif
