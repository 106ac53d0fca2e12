#include "model_gradient.h"

#include "fixtures.h"

#include <math.h>
#include <stdlib.h>

bool holds_gradients(const struct key *key)
{
    return !is_integer_type(key->layout->dtype) && key->own.rule.kind != RULE_REPLACE;
}

struct settings settings_in_force(const struct settings *store, const struct key *key)
{
    struct settings settings = key->own;
    if (settings.rule.kind == RULE_NONE)
        settings.rule = store->rule;
    if (!settings.gradient.size && holds_gradients(key))
        settings.gradient = store->gradient;
    if (!settings.compression.size && holds_gradients(key) &&
        is_compression_for(store->compression.kind, key->layout))
        settings.compression = store->compression;
    return settings;
}

/* ---- Compression ---- */

static void round_for_the_wire(skv_compression_kind kind, struct array array)
{
    if (kind != SKV_COMPRESS_BFLOAT16 && kind != SKV_COMPRESS_FLOAT16)
        return;
    struct array wire =
        new_array(kind == SKV_COMPRESS_FLOAT16 ? SKV_FLOAT16 : SKV_BFLOAT16, array.count);
    convert_array(wire, array);
    convert_array(array, wire);
    discard_array(&wire);
}

static double level_for(skv_compression compression, float residual)
{
    float threshold = (float)compression.threshold;
    if (compression.kind == SKV_COMPRESS_1BIT)
        return residual > threshold ? 1 : -1;
    return residual >= threshold ? threshold : residual <= -threshold ? -threshold : 0;
}

/* The first element of the slice that holds element i. */
static size_t slice_start(const struct key *key, size_t i)
{
    size_t length = key->layout->row_length;
    size_t most = (size_t)key->slice_bytes / element_bytes(key->layout->dtype);
    if (key->slice_bytes == SKV_UNSLICED)
        return 0;
    if (most >= length)
        return i - i % (most - most % length);
    return most > 0 ? i - i % length % most : i;
}

static void quantise(const struct key *key, skv_compression compression, struct array residuals,
                     struct array sum)
{
    bool *spoilt = allocate(sum.count * sizeof *spoilt);
    for (size_t i = 0; i < sum.count; i++) {
        float residual = (float)(get_real(residuals, i) + get_real(sum, i));
        double level = level_for(compression, residual);
        if (isfinite(residual))
            set_real(residuals, i, residual - level);
        else
            spoilt[slice_start(key, i)] = true;
        set_real(sum, i, level);
    }
    for (size_t i = 0; i < sum.count; i++)
        if (spoilt[slice_start(key, i)])
            set_real(sum, i, NAN);
    free(spoilt);
}

void compress_sum(struct key *key, int rank, skv_compression compression, bool has_rows,
                  struct table sum)
{
    struct array *residuals = &key->residuals[rank];
    if (compression.kind != SKV_COMPRESS_2BIT && compression.kind != SKV_COMPRESS_1BIT) {
        discard_array(residuals);
        if (sum.elements.data)
            round_for_the_wire(compression.kind, sum.elements);
    } else if (sum.elements.data && !has_rows) {
        if (!residuals->data)
            *residuals = new_array(SKV_FLOAT32, sum.elements.count);
        quantise(key, compression, *residuals, sum.elements);
    }
}

struct table value_for_outputs(const struct key *key, skv_compression compression)
{
    struct table value = key->value;
    struct table copy = new_table(value.elements.dtype, value.height, value.length, value.sparse);
    memcpy(copy.listed, value.listed, value.height * sizeof *value.listed);
    convert_array(copy.elements, value.elements);
    round_for_the_wire(compression.kind, copy.elements);
    return copy;
}

/* ---- Totals ---- */

static double scale_of(const struct rule *rule)
{
    bool scales = rule->kind == RULE_OPTIMIZER && rule->optimizer.gradient_scale != 0;
    return scales ? rule->optimizer.gradient_scale : 1;
}

double squared_norm(const struct settings *settings, int ranks, struct table total)
{
    double scale = scale_of(&settings->rule) / (settings->gradient.mean ? ranks : 1);
    double squares = 0;
    for (size_t i = 0; total.elements.data && i < total.elements.count; i++)
        squares += pow(scale * get_real(total.elements, i), 2);
    return squares;
}

void treat_total(const struct settings *settings, int ranks, double factor, struct table total)
{
    skv_dtype dtype = total.elements.dtype;
    if (!total.elements.data || is_integer_type(dtype))
        return;
    double scale = round_to(dtype, scale_of(&settings->rule) * factor);
    double limit = round_to(dtype, settings->gradient.clip_value);
    for (size_t i = 0; i < total.elements.count; i++) {
        double gradient = get_real(total.elements, i);
        if (settings->gradient.mean)
            gradient = round_to(dtype, gradient / ranks);
        gradient = round_to(dtype, scale * gradient);
        if (limit != 0 && fabs(gradient) > limit)
            gradient = copysign(limit, gradient);
        set_real(total.elements, i, gradient);
    }
}
