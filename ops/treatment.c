#include "ops/treatment.h"

#include "ops/store.h"
#include "runtime/sized.h"

#include <float.h>
#include <math.h>

static const char *const kind_names[] = {[SKV_COMPRESS_NONE] = "no",
                                         [SKV_COMPRESS_BFLOAT16] = "bfloat16",
                                         [SKV_COMPRESS_FLOAT16] = "float16",
                                         [SKV_COMPRESS_2BIT] = "2-bit",
                                         [SKV_COMPRESS_1BIT] = "1-bit"};

skv_dtype skv__wire_type(const skv_compression *compression, skv_dtype dtype)
{
    if (compression->kind == SKV_COMPRESS_BFLOAT16)
        return SKV_BFLOAT16;
    return compression->kind == SKV_COMPRESS_FLOAT16 ? SKV_FLOAT16 : dtype;
}

int skv__code_bits(const skv_compression *compression)
{
    if (compression->kind == SKV_COMPRESS_2BIT)
        return 2;
    return compression->kind == SKV_COMPRESS_1BIT ? 1 : 0;
}

struct skv__compression_text skv__compression_text(const skv_compression *compression)
{
    struct skv__compression_text result = {""};
    bool is_known = (size_t)compression->kind < SKV__COUNT(kind_names);
    skv__append(result.text, sizeof result.text, "%s compression",
                is_known ? kind_names[compression->kind] : "unknown");
    if (skv__code_bits(compression))
        skv__append(result.text, sizeof result.text, " at threshold %.9g", compression->threshold);
    return result;
}

/* What the kind is for, if it is not for keys of this shape. */
static const char *unmet_need(const skv_compression *compression, const struct skv__shape *shape)
{
    if (compression->kind == SKV_COMPRESS_NONE)
        return NULL;
    if (!skv__code_bits(compression))
        return shape->dtype == SKV_FLOAT32 ? NULL : "float32 keys";
    bool fits = !shape->is_sparse && !skv__is_integer(shape->dtype) && shape->dtype != SKV_FLOAT64;
    return fits ? NULL : "dense float32, float16 and bfloat16 keys";
}

bool skv__holds_gradients(const struct skv__key *key)
{
    return !skv__is_integer(key->shape.dtype) &&
           !(key->has_own_rule && key->own_rule.recipe.kind == SKV__REPLACE);
}

struct skv__treatment skv__treatment_for(const skv_store *store, const struct skv__key *key)
{
    struct skv__treatment treatment = {0};
    if (skv__holds_gradients(key))
        treatment = store->treatment;
    if (unmet_need(&treatment.compression, &key->shape))
        treatment.compression = (skv_compression){0};
    if (key->has_own_gradient_options)
        treatment.gradient = key->own_treatment.gradient;
    if (key->has_own_compression)
        treatment.compression = key->own_treatment.compression;
    return treatment;
}

static bool fits_float32(double value)
{
    return fabs(value) <= FLT_MAX;
}

skv_status skv__gradient_options_read(const char *call, const struct skv__key *key,
                                      const skv_gradient_options *given,
                                      skv_gradient_options *result)
{
    skv_gradient_options options;
    skv_status status = skv__sized_read(call, given, &options, sizeof options);
    if (status != SKV_OK)
        return status;
    if (options.clip_value != 0 &&
        !(options.clip_value >= FLT_MIN && fits_float32(options.clip_value)))
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: clip_value is %g; it must be 0, or finite and above 0 in float32",
                         call, options.clip_value);
    if (key && skv__is_integer(key->shape.dtype) && (options.mean || options.clip_value != 0))
        return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                         "%s: %s is %s, and a mean or clipping needs a floating type", call,
                         skv__key_text(key->name).text, skv_dtype_name(key->shape.dtype));
    *result =
        (skv_gradient_options){.mean = options.mean != 0, .clip_value = fabs(options.clip_value)};
    return SKV_OK;
}

/* What the threshold must be, if it is not. */
static const char *demand_on_threshold(const skv_compression *compression)
{
    double threshold = compression->threshold;
    if (compression->kind == SKV_COMPRESS_1BIT)
        return fits_float32(threshold) ? NULL : "finite in float32";
    if (compression->kind == SKV_COMPRESS_2BIT)
        return threshold >= FLT_MIN && fits_float32(threshold) ? NULL
                                                               : "finite and above 0 in float32";
    return threshold == 0 ? NULL : "0";
}

skv_status skv__compression_read(const char *call, const skv_store *store,
                                 const struct skv__key *key, const skv_compression *given,
                                 skv_compression *result)
{
    skv_compression compression;
    skv_status status = skv__sized_read(call, given, &compression, sizeof compression);
    if (status != SKV_OK)
        return status;
    if ((size_t)compression.kind >= SKV__COUNT(kind_names))
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %d is not a kind of compression", call,
                         (int)compression.kind);
    if (compression.flags != 0)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: the compression has unknown flags (%#x)", call,
                         (unsigned)compression.flags);
    const char *name = kind_names[compression.kind];
    const char *demand = demand_on_threshold(&compression);
    if (demand)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: the threshold is %g; with %s compression it must be %s", call,
                         compression.threshold, name, demand);
    if (compression.kind != SKV_COMPRESS_NONE)
        status = skv__require(call, store, SKV__CAN_COMPRESS);
    if (status != SKV_OK)
        return status;
    const char *need = key ? unmet_need(&compression, &key->shape) : NULL;
    if (need)
        return SKV__FAIL(SKV_ERR_UNSUPPORTED, "%s: %s compression is for %s, and %s is %s", call,
                         name, need, skv__key_text(key->name).text,
                         skv__shape_text(&key->shape).text);
    /* Adding 0 turns -0 into 0. */
    *result =
        (skv_compression){.kind = compression.kind, .threshold = (float)compression.threshold + 0.};
    return SKV_OK;
}

static skv_status set_gradient_options(const char *call, skv_store *store, const skv_key *name,
                                       const skv_gradient_options *given)
{
    struct skv__key *key;
    skv_status status = skv__lock_target(call, store, name, &key);
    if (status != SKV_OK)
        return status;
    struct skv__treatment *treatment = key ? &key->own_treatment : &store->treatment;
    skv_gradient_options options;
    status = skv__gradient_options_read(call, key, given, &options);
    if (status == SKV_OK && options.clip_value != 0)
        status = skv__require(call, store, SKV__CAN_CLIP);
    if (status == SKV_OK)
        treatment->gradient = options;
    if (status == SKV_OK && key)
        key->has_own_gradient_options = given != NULL;
    skv__store_unlock(store);
    return status;
}

/* What float32 outputs are rounded to, for the key or, if that is null, by the store's setting. */
static skv_dtype rounding_of(const skv_store *store, const struct skv__key *key)
{
    struct skv__treatment treatment = key ? skv__treatment_for(store, key) : store->treatment;
    return skv__wire_type(&treatment.compression, SKV_FLOAT32);
}

static skv_status set_compression(const char *call, skv_store *store, const skv_key *name,
                                  const skv_compression *given)
{
    struct skv__key *key;
    skv_status status = skv__lock_target(call, store, name, &key);
    if (status != SKV_OK)
        return status;
    struct skv__treatment *treatment = key ? &key->own_treatment : &store->treatment;
    skv_dtype rounding = rounding_of(store, key);
    status = skv__compression_read(call, store, key, given, &treatment->compression);
    if (status == SKV_OK && key)
        key->has_own_compression = given != NULL;
    bool outputs_change = rounding_of(store, key) != rounding;
    if (outputs_change && key)
        skv__key_outdate(key);
    else if (outputs_change)
        skv__keys_outdate_all(store);
    skv__store_unlock(store);
    return status;
}

skv_status skv_store_set_gradient_options(skv_store *store, const skv_gradient_options *options)
{
    return set_gradient_options(__func__, store, NULL, options);
}

skv_status skv_key_set_gradient_options(skv_store *store, skv_key key,
                                        const skv_gradient_options *options)
{
    return set_gradient_options(__func__, store, &key, options);
}

skv_status skv_store_set_compression(skv_store *store, const skv_compression *compression)
{
    return set_compression(__func__, store, NULL, compression);
}

skv_status skv_key_set_compression(skv_store *store, skv_key key,
                                   const skv_compression *compression)
{
    return set_compression(__func__, store, &key, compression);
}
