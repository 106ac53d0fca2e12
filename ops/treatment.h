/* What a store's and a key's settings do to a gradient before the rule gets it. */
#ifndef SKV_OPS_TREATMENT_H
#define SKV_OPS_TREATMENT_H

#include <starkv/gradient.h>

struct skv__key;

/* Checked, with no -0 and with `size` 0. Has no padding, so it can be compared and sent as bytes.
 */
struct skv__treatment {
    skv_gradient_options gradient;
    skv_compression compression;
};

/* These need submit_lock. The first gives what applies to the key, and zeros for what does not. */
struct skv__treatment skv__treatment_for(const skv_store *store, const struct skv__key *key);
bool skv__holds_gradients(const struct skv__key *key);

/* Check the caller's settings, which may be null, for `key`, or for the store if that is null. */
skv_status skv__gradient_options_read(const char *call, const struct skv__key *key,
                                      const skv_gradient_options *given,
                                      skv_gradient_options *result);
skv_status skv__compression_read(const char *call, const skv_store *store,
                                 const struct skv__key *key, const skv_compression *given,
                                 skv_compression *result);

/* The type that values of `dtype` travel in. */
skv_dtype skv__wire_type(const skv_compression *compression, skv_dtype dtype);

/* 1 or 2, or 0 for a kind that has no residuals. */
int skv__code_bits(const skv_compression *compression);

struct skv__compression_text {
    char text[64];
};

struct skv__compression_text skv__compression_text(const skv_compression *compression);

#endif
