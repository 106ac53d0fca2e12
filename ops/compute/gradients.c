/* Codes and sums of squares, of arrays that may lie anywhere. */
#include "ops/compute/launch.h"

void skv__compute_codes(struct skv__coding coding, const float *gradient, float *residual,
                        void *codes, size_t count)
{
    size_t bytes = count * sizeof(float);
    size_t code_bytes = skv__code_bytes(coding.bits, count);
    const float *local_gradient = skv__bring(NULL, gradient, bytes);
    float *local_residual = (float *)skv__bring(NULL, residual, bytes);
    void *local_codes = skv__room_for(NULL, codes, code_bytes);
    if (skv__work_wait())
        skv__encode(coding, local_gradient, local_residual, local_codes, count);
    skv__copy_back(residual, local_residual, bytes);
    skv__copy_back(codes, local_codes, code_bytes);
}

void skv__compute_decoded(struct skv__coding coding, const void *codes, float *values, size_t count)
{
    const void *local_codes = skv__bring(NULL, codes, skv__code_bytes(coding.bits, count));
    float *local_values = skv__room_for(NULL, values, count * sizeof(float));
    if (skv__work_wait())
        skv__decode(coding, local_codes, local_values, count);
    skv__copy_back(values, local_values, count * sizeof(float));
}

void skv__compute_squares(struct skv__source source, size_t count, double *result)
{
    source.data = skv__bring(NULL, source.data, count * skv_dtype_size(source.dtype));
    if (skv__work_wait())
        *result = skv__sum_of_squares(source, count);
}
