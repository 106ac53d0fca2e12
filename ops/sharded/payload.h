/* Data for one slice, as it is staged, sent and held. */
#ifndef SKV_OPS_SHARDED_PAYLOAD_H
#define SKV_OPS_SHARDED_PAYLOAD_H

#include "ops/compute/compute.h"
#include "ops/rows/rows.h"
#include "ops/slicing.h"
#include "runtime/pool.h"

enum payload_form {
    PAYLOAD_NONE,
    PAYLOAD_BLOCK, /* packed rows: all of the slice's, or those that a pull has asked for */
    PAYLOAD_ROWS,  /* distinct int64 ids, and then their packed rows */
    PAYLOAD_IDS,
    PAYLOAD_1BIT, /* codes for all of the slice's elements */
    PAYLOAD_2BIT,
    PAYLOAD_FORMS
};

static inline enum payload_form code_form(int bits)
{
    return bits == 1 ? PAYLOAD_1BIT : PAYLOAD_2BIT;
}

static inline bool is_codes(enum payload_form form)
{
    return form == PAYLOAD_1BIT || form == PAYLOAD_2BIT;
}

struct payload {
    enum payload_form form;
    skv_dtype dtype;
    int64_t rows;
    size_t bytes;
    void *data; /* a pool buffer, or null; a BLOCK may be on a device, but is not sent from there */
};

/* A payload with no data yet, for rows of `width` elements. */
struct payload skv__payload_of(enum payload_form form, skv_dtype dtype, int64_t rows,
                               int64_t width);

/* Gives it a buffer. Without memory it becomes empty, and the result is false. */
bool skv__payload_allocate(struct payload *payload, struct skv__pool *pool);
bool skv__payload_allocate_on(struct payload *payload, struct skv__device *device,
                              struct skv__pool *pool);

void skv__payload_free(struct payload *payload);

/* Its rows, for a slice with that region. */
struct skv__rows skv__payload_rows(const struct payload *payload, const struct skv__region *region);

#endif
