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

/* Each of these advances `state`, and returns what the weight loses. */
static long double sgd_descent(skv_dtype wide, const skv_optimizer *sgd, long double gradient,
                               long double *state)
{
    long double direction = gradient;
    if (sgd->momentum != 0)
        direction = state[0] = add(wide, multiply(wide, sgd->momentum, state[0]), gradient);
    if (sgd->flags & SKV_OPTIMIZER_NESTEROV)
        direction = add(wide, gradient, multiply(wide, sgd->momentum, state[0]));
    return multiply(wide, sgd->learning_rate, direction);
}

static long double mean_with(skv_dtype wide, double decay, long double mean, long double gradient)
{
    return add(wide, multiply(wide, decay, mean), multiply(wide, 1 - decay, gradient));
}

static long double mean_square_with(skv_dtype wide, double decay, long double mean,
                                    long double gradient)
{
    return add(wide, multiply(wide, decay, mean),
               multiply(wide, multiply(wide, 1 - decay, gradient), gradient));
}

static long double adam_descent(skv_dtype wide, const skv_optimizer *adam, double step,
                                long double gradient, long double *state)
{
    state[0] = mean_with(wide, adam->beta1, state[0], gradient);
    state[1] = mean_square_with(wide, adam->beta2, state[1], gradient);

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

static long double rmsprop_descent(skv_dtype wide, const skv_optimizer *rmsprop,
                                   long double gradient, long double *state)
{
    long double variance = state[0] = mean_square_with(wide, rmsprop->alpha, state[0], gradient);
    if (rmsprop->flags & SKV_OPTIMIZER_CENTERED) {
        state[2] = mean_with(wide, rmsprop->alpha, state[2], gradient);
        variance = add(wide, variance, -multiply(wide, state[2], state[2]));
    }
    long double root = add(wide, square_root(wide, variance), rmsprop->epsilon);
    return sgd_descent(wide, rmsprop, divide(wide, gradient, root), &state[1]);
}

static long double ftrl_weight(skv_dtype wide, const skv_optimizer *ftrl, long double weight,
                               long double gradient, long double *state)
{
    long double before = square_root(wide, state[1]);
    state[1] = add(wide, state[1], multiply(wide, gradient, gradient));
    long double after = square_root(wide, state[1]);
    long double pull =
        divide(wide, multiply(wide, add(wide, after, -before), weight), ftrl->learning_rate);
    long double z = state[0] = add(wide, state[0], add(wide, gradient, -pull));
    if (fabsl(z) <= round_to(wide, ftrl->l1))
        return 0;
    long double divisor = add(wide, divide(wide, add(wide, ftrl->beta, after), ftrl->learning_rate),
                              ftrl->weight_decay);
    return divide(wide, copysignl(add(wide, fabsl(z), -ftrl->l1), -z), divisor);
}

static long double new_weight(skv_dtype wide, const struct skv__pass *pass, long double weight,
                              long double gradient, long double *state)
{
    const skv_optimizer *optimizer = pass->optimizer;
    if (optimizer->kind == SKV_OPTIMIZER_FTRL)
        return ftrl_weight(wide, optimizer, weight, gradient, state);
    if (optimizer->kind == SKV_OPTIMIZER_ADAMW)
        weight = multiply(wide, weight, 1 - optimizer->learning_rate * optimizer->weight_decay);
    else if (round_to(wide, optimizer->weight_decay) != 0)
        gradient = add(wide, gradient, multiply(wide, optimizer->weight_decay, weight));

    long double descent;
    if (optimizer->kind == SKV_OPTIMIZER_SGD)
        descent = sgd_descent(wide, optimizer, gradient, state);
    else if (optimizer->kind == SKV_OPTIMIZER_ADAGRAD)
        descent = adagrad_descent(wide, optimizer, gradient, state);
    else if (optimizer->kind == SKV_OPTIMIZER_RMSPROP)
        descent = rmsprop_descent(wide, optimizer, gradient, state);
    else
        descent = adam_descent(wide, optimizer, (double)pass->step, gradient, state);
    return add(wide, weight, -descent);
}

static long double conditioned(skv_dtype wide, const struct skv__pass *pass, long double sum)
{
    const struct skv__conditioning *conditioning = &pass->conditioning;
    double scale = conditioning->scale != 0 ? conditioning->scale : 1;
    if (pass->optimizer && pass->optimizer->gradient_scale != 0)
        scale *= pass->optimizer->gradient_scale;
    if (conditioning->divisor != 0)
        sum = divide(wide, sum, conditioning->divisor);
    sum = multiply(wide, scale, sum);
    long double limit = round_to(wide, conditioning->limit);
    return conditioning->limit != 0 && fabsl(sum) > limit ? copysignl(limit, sum) : sum;
}

struct model_element model_pass(const struct skv__pass *pass, size_t index)
{
    skv_dtype dtype = pass->value.dtype;
    skv_dtype wide = skv_dtype_size(dtype) == 2 ? SKV_FLOAT32 : dtype;
    const struct skv__source *sources = pass->sources;
    struct model_element element = {0};

    long double result = model_read(sources[0].dtype, sources[0].data, index);
    for (size_t i = 1; i < pass->source_count; i++)
        result = add(wide, result, model_read(sources[i].dtype, sources[i].data, index));
    if (!model_is_integer(dtype))
        result = conditioned(wide, pass, result);
    if (pass->optimizer) {
        long double weight = model_read(dtype, pass->value.data, index);
        if (pass->remainder && pass->remainder[index] != 0)
            weight = add(wide, weight, pass->remainder[index]);
        for (size_t i = 0; i < SKV__MAX_STATE_ARRAYS; i++)
            element.state[i] = pass->state[i] ? model_read(wide, pass->state[i], index) : 0;
        result = new_weight(wide, pass, weight, result, element.state);
    }
    element.value = model_convert(dtype, wide, result);
    element.remainder = isfinite(element.value) ? result - element.value : 0;
    return element;
}

bool model_is_same(long double left, long double right)
{
    if (isnan(left) || isnan(right))
        return isnan(left) && isnan(right);
    return left == right && !signbit(left) == !signbit(right);
}
