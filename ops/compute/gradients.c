/* Codes and sums of squares, of arrays that may lie anywhere. */
#include "ops/compute/launch.h"

static struct skv__device *place_for(size_t count)
{
    return count > 0 ? skv__if_it_computes(skv__work_place()) : NULL;
}

void skv__compute_codes(struct skv__coding coding, const float *gradient, float *residual,
                        void *codes, size_t count)
{
    struct skv__device *place = place_for(count);
    size_t bytes = count * sizeof(float);
    size_t code_bytes = skv__code_bytes(coding.bits, count);
    const float *local_gradient = skv__bring(place, gradient, bytes);
    float *local_residual = (float *)skv__bring(place, residual, bytes);
    char *local_codes = skv__room_for(place, codes, code_bytes);
    if (place && local_codes) {
        skv__work_zero(local_codes + code_bytes - sizeof(uint32_t), sizeof(uint32_t));
        skv__launch_call(
            place, skv__plan_encoding(coding, local_gradient, local_residual, local_codes, count));
    } else if (skv__work_wait()) {
        skv__encode(coding, local_gradient, local_residual, local_codes, count);
    }
    skv__copy_back(residual, local_residual, bytes);
    skv__copy_back(codes, local_codes, code_bytes);
}

void skv__compute_decoded(struct skv__coding coding, const void *codes, float *values, size_t count)
{
    struct skv__device *place = place_for(count);
    const void *local_codes = skv__bring(place, codes, skv__code_bytes(coding.bits, count));
    float *local_values = skv__room_for(place, values, count * sizeof(float));
    if (place)
        skv__launch_call(place, skv__plan_decoding(coding, local_codes, local_values, count));
    else if (skv__work_wait())
        skv__decode(coding, local_codes, local_values, count);
    skv__copy_back(values, local_values, count * sizeof(float));
}

/* Replaces the terms with the sums of their columns, in runs of rows. */
static void sum_columns(struct skv__device *place, struct skv__columns *terms)
{
    size_t run = terms->width * SKV__SQUARES_FAN_IN;
    size_t sum_count = (terms->count + run - 1) / run * terms->width;
    double *sums = skv__work_scratch(place, sum_count * sizeof *sums);
    skv__launch_call(place, skv__plan_columns(terms, sums, sum_count));
    *terms = (struct skv__columns){{sums, SKV_FLOAT64}, sum_count, terms->width, .squares = false};
}

_Static_assert(SKV__SQUARES_WIDTH <= SKV__SQUARES_FAN_IN, "the last row is one run of width 1");

void skv__compute_squares(struct skv__source source, size_t count, double *result)
{
    struct skv__device *place = place_for(count);
    source.data = skv__bring(place, source.data, count * skv_dtype_size(source.dtype));
    if (!place) {
        if (skv__work_wait())
            *result = skv__sum_of_squares(source, count);
        return;
    }
    struct skv__columns terms = {source, count, SKV__SQUARES_WIDTH, .squares = true};
    while (terms.count > SKV__SQUARES_WIDTH)
        sum_columns(place, &terms);
    terms.width = 1;
    sum_columns(place, &terms);
    skv__work_copy(result, terms.source.data, sizeof *result);
}
