#include "tests/kernels/model.h"

#include <float.h>
#include <math.h>
#include <string.h>

_Static_assert(LDBL_MANT_DIG >= 64, "long double must hold every int64");

/* A normal number is 1.fraction * 2^exponent, with 1 - max_exponent <= exponent. */
static const struct {
    int fraction_bits;
    int max_exponent;
} formats[] = {
    [SKV_FLOAT32] = {23, 127},
    [SKV_FLOAT64] = {52, 1023},
    [SKV_FLOAT16] = {10, 15},
    [SKV_BFLOAT16] = {7, 127},
};

bool model_is_integer(skv_dtype dtype)
{
    return dtype == SKV_INT32 || dtype == SKV_INT64;
}

static long double decode_half(skv_dtype dtype, uint16_t bits)
{
    int fraction_bits = formats[dtype].fraction_bits;
    int bias = formats[dtype].max_exponent;
    int fraction = bits % (1 << fraction_bits);
    int exponent = (bits & 0x7fff) >> fraction_bits;
    double magnitude;

    if (exponent == 0)
        magnitude = ldexp(fraction, 1 - bias - fraction_bits);
    else if (exponent <= 2 * bias)
        magnitude = ldexp(fraction + (1 << fraction_bits), exponent - bias - fraction_bits);
    else
        magnitude = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -magnitude : magnitude;
}

long double model_read(skv_dtype dtype, const void *array, size_t index)
{
    union {
        float float32;
        double float64;
        uint16_t half;
        int32_t int32;
        int64_t int64;
    } element;
    size_t size = skv_dtype_size(dtype);

    memcpy(&element, (const char *)array + index * size, size);
    switch (dtype) {
    case SKV_FLOAT32:
        return element.float32;
    case SKV_FLOAT64:
        return element.float64;
    case SKV_INT32:
        return element.int32;
    case SKV_INT64:
        return (long double)element.int64;
    default:
        return decode_half(dtype, element.half);
    }
}

static long double round_to(skv_dtype dtype, long double value)
{
    if (value == 0 || !isfinite(value))
        return value;

    int max_exponent = formats[dtype].max_exponent;
    int exponent = ilogbl(value);
    if (exponent < 1 - max_exponent)
        exponent = 1 - max_exponent;
    int last_place = exponent - formats[dtype].fraction_bits;
    long double rounded = ldexpl(rintl(ldexpl(value, -last_place)), last_place);
    return rounded == 0 || ilogbl(rounded) <= max_exponent ? rounded : copysignl(INFINITY, value);
}

static long double wrap_to(skv_dtype dtype, uint64_t bits)
{
    long double modulus = dtype == SKV_INT32 ? 0x1p32L : 0x1p64L;
    long double residue = (long double)(dtype == SKV_INT32 ? bits & UINT32_MAX : bits);
    return residue < modulus / 2 ? residue : residue - modulus;
}

long double model_convert(skv_dtype to, skv_dtype from, long double value)
{
    if (!model_is_integer(to))
        return round_to(to, value);
    if (model_is_integer(from))
        return wrap_to(to, (uint64_t)(int64_t)value);
    if (isnan(value) || fabsl(value) < 1)
        return 0;

    long double limit = to == SKV_INT32 ? 0x1p31L : 0x1p63L;
    return fmaxl(-limit, fminl(limit - 1, truncl(value)));
}

static long double add(skv_dtype dtype, long double left, long double right)
{
    if (model_is_integer(dtype))
        return wrap_to(dtype, (uint64_t)(int64_t)left + (uint64_t)(int64_t)right);
    return dtype == SKV_FLOAT64 ? (double)left + (double)right : (float)left + (float)right;
}

static long double multiply(skv_dtype dtype, long double left, long double right)
{
    return dtype == SKV_FLOAT64 ? (double)left * (double)right : (float)left * (float)right;
}

static long double divide(skv_dtype dtype, long double left, long double right)
{
    return dtype == SKV_FLOAT64 ? (double)left / (double)right : (float)left / (float)right;
}

static long double square_root(skv_dtype dtype, long double value)
{
    return dtype == SKV_FLOAT64 ? sqrt((double)value) : sqrtf((float)value);
}

/* Each of these three advances `state`, and returns what the weight loses. */
static long double sgd_descent(skv_dtype wide, const skv_optimizer *sgd, long double gradient,
                               long double *state)
{
    if (sgd->momentum != 0)
        gradient = state[0] = add(wide, multiply(wide, sgd->momentum, state[0]), gradient);
    return multiply(wide, sgd->learning_rate, gradient);
}

static long double adam_descent(skv_dtype wide, const skv_optimizer *adam, double step,
                                long double gradient, long double *state)
{
    state[0] =
        add(wide, multiply(wide, adam->beta1, state[0]), multiply(wide, 1 - adam->beta1, gradient));
    state[1] = add(wide, multiply(wide, adam->beta2, state[1]),
                   multiply(wide, multiply(wide, 1 - adam->beta2, gradient), gradient));

    double step_size = adam->learning_rate / (1 - pow(adam->beta1, step));
    long double root = divide(wide, square_root(wide, state[1]), sqrt(1 - pow(adam->beta2, step)));
    return divide(wide, multiply(wide, step_size, state[0]), add(wide, root, adam->epsilon));
}

static long double adagrad_descent(skv_dtype wide, const skv_optimizer *adagrad,
                                   long double gradient, long double *state)
{
    state[0] = add(wide, state[0], multiply(wide, gradient, gradient));
    return divide(wide, multiply(wide, adagrad->learning_rate, gradient),
                  add(wide, square_root(wide, state[0]), adagrad->epsilon));
}

long double model_pass(const struct skv__pass *pass, size_t index,
                       long double state[SKV__MAX_STATE_ARRAYS])
{
    skv_dtype dtype = pass->value.dtype;
    skv_dtype wide = skv_dtype_size(dtype) == 2 ? SKV_FLOAT32 : dtype;
    const struct skv__source *sources = pass->sources;
    const skv_optimizer *optimizer = pass->optimizer;

    long double sum = model_read(sources[0].dtype, sources[0].data, index);
    for (size_t i = 1; i < pass->source_count; i++)
        sum = add(wide, sum, model_read(sources[i].dtype, sources[i].data, index));
    if (!optimizer)
        return model_convert(dtype, wide, sum);

    long double weight = model_read(dtype, pass->value.data, index);
    long double gradient = sum;
    if (optimizer->gradient_scale != 0)
        gradient = multiply(wide, optimizer->gradient_scale, gradient);
    if (round_to(wide, optimizer->weight_decay) != 0)
        gradient = add(wide, gradient, multiply(wide, optimizer->weight_decay, weight));
    for (size_t i = 0; i < SKV__MAX_STATE_ARRAYS; i++)
        state[i] = pass->state[i] ? model_read(wide, pass->state[i], index) : 0;

    long double descent = 0;
    switch (optimizer->kind) {
    case SKV_OPTIMIZER_SGD:
        descent = sgd_descent(wide, optimizer, gradient, state);
        break;
    case SKV_OPTIMIZER_ADAM:
        descent = adam_descent(wide, optimizer, (double)pass->step, gradient, state);
        break;
    case SKV_OPTIMIZER_ADAGRAD:
        descent = adagrad_descent(wide, optimizer, gradient, state);
        break;
    }
    return round_to(dtype, add(wide, weight, -descent));
}

bool model_is_same(long double left, long double right)
{
    if (isnan(left) || isnan(right))
        return isnan(left) && isnan(right);
    return left == right && !signbit(left) == !signbit(right);
}
