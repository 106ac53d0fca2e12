/* The norm of an open step's totals, and the commit that depends on it.
 *
 * Each reply to a push inside a step brings the sum of squares of that slice's total, so every rank
 * can add up the same numbers in the same order, with no further message. */
#ifndef SKV_OPS_NORM_H
#define SKV_OPS_NORM_H

#include "ops/op.h"

/* These four need submit_lock. The second checks the options, and submits a MEASURE for each key
 * that the step has pushed. */
bool skv__wants_norm(const skv_commit_options *options);
skv_status skv__norm_begin(const char *call, skv_store *store, const skv_commit_options *options,
                           struct skv__norm **result);

/* The APPLY does not start before the norm is known, which scales it, or makes it a DISCARD. */
void skv__norm_gate(struct skv__norm *norm, struct skv__op *apply);

/* Follows the last gate. The norm's tensor is written only if `status` is SKV_OK. Null is allowed.
 */
void skv__norm_end(struct skv__norm *norm, skv_status status);

/* As a MEASURE ends, under no lock but submit_lock. */
void skv__norm_report(const struct skv__op *measure);

#endif
