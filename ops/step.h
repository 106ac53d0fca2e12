/* An open step: what its commit is to do. Guarded by submit_lock. */
#ifndef SKV_OPS_STEP_H
#define SKV_OPS_STEP_H

#include "ops/plan.h"

struct skv__step {
    bool is_open;
    STAILQ_HEAD(, skv__key) keys;
    size_t key_count;
    struct skv__step_output {
        struct skv__key *key;
        skv_tensor *tensor;
    } * outputs;
    size_t output_count;
    size_t output_capacity;
};

/* As skv__plan_submit() for a plan of HOLDs, whose outputs are left to the commit. */
skv_status skv__step_submit(struct skv__step *step, struct skv__plan *plan);

/* Forgets the step, if one is open. */
void skv__step_close(struct skv__step *step);

#endif
