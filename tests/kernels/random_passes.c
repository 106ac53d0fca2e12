/* Random passes against the model. */
#include "tests/kernels/arrays.h"
#include "tests/kernels/checks.h"

enum {
    MAX_SOURCES = 5,
    MAX_COPIES = 3
};

#define ONE_OF(...) one_of(LENGTH(((const double[]){__VA_ARGS__})), (const double[]){__VA_ARGS__})

static double one_of(size_t count, const double *choices)
{
    return choices[random_below(count)];
}

static skv_optimizer random_optimizer(void)
{
    static skv_optimizer (*const kinds[])(double) = {skv_sgd,   skv_adam,    skv_adagrad,
                                                     skv_adamw, skv_rmsprop, skv_ftrl};
    skv_optimizer optimizer = kinds[random_below(LENGTH(kinds))](0.1);
    optimizer.gradient_scale = ONE_OF(0, 1, 1.0 / 3);
    optimizer.weight_decay = ONE_OF(0, 1e-60, 0.01);
    switch (optimizer.kind) {
    case SKV_OPTIMIZER_SGD:
        optimizer.momentum = ONE_OF(0, 0.9, 0.5);
        optimizer.flags = optimizer.momentum != 0 && random_below(2) ? SKV_OPTIMIZER_NESTEROV : 0;
        break;
    case SKV_OPTIMIZER_ADAM:
    case SKV_OPTIMIZER_ADAMW:
        optimizer.beta1 = ONE_OF(0, 0.9, 0.999);
        optimizer.beta2 = ONE_OF(0, 0.9, 0.999);
        break;
    case SKV_OPTIMIZER_RMSPROP:
        optimizer.momentum = ONE_OF(0, 0.9);
        optimizer.alpha = ONE_OF(0, 0.5, 0.99);
        optimizer.flags = random_below(2) ? SKV_OPTIMIZER_CENTERED : 0;
        break;
    case SKV_OPTIMIZER_FTRL:
        optimizer.l1 = ONE_OF(0, 0.01, 3);
        optimizer.beta = ONE_OF(0, 1);
        break;
    case SKV_OPTIMIZER_ADAGRAD:
        break;
    }
    return optimizer;
}

static void add_random_state(struct skv__pass *pass)
{
    /* The array that adds up squares, and so is never negative. */
    static const int squares_of[] = {
        [SKV_OPTIMIZER_SGD] = -1,    [SKV_OPTIMIZER_ADAM] = 1,    [SKV_OPTIMIZER_ADAMW] = 1,
        [SKV_OPTIMIZER_ADAGRAD] = 0, [SKV_OPTIMIZER_RMSPROP] = 0, [SKV_OPTIMIZER_FTRL] = 1};
    skv_dtype dtype = skv__sum_type(pass->value.dtype);
    uint64_t sign = (uint64_t)1 << (8 * skv_dtype_size(dtype) - 1);
    int state_arrays = skv__state_arrays(pass->optimizer);

    for (int which = 0; which < state_arrays; which++) {
        bool is_squares = which == squares_of[pass->optimizer->kind];
        struct skv__target array = new_array(dtype, pass->count);
        for (size_t i = 0; i < pass->count; i++)
            set_bits(array, i, random_element(dtype) & ~(is_squares ? sign : 0));
        pass->state[which] = array.data;
    }
}

static skv_dtype random_dtype_summed_like(skv_dtype dtype)
{
    for (;;) {
        skv_dtype other = dtypes[random_below(LENGTH(dtypes))];
        if (skv__sum_type(other) == skv__sum_type(dtype))
            return other;
    }
}

/* Runs the pass, and the model on clones of its inputs, which the pass may overwrite. */
static void check_pass(const struct skv__pass *pass)
{
    skv_dtype sum_type = skv__sum_type(pass->value.dtype);
    struct skv__source sources[MAX_SOURCES];
    struct skv__pass before = *pass;

    for (size_t i = 0; i < pass->source_count; i++)
        sources[i] = as_source(clone_array(pass->sources[i], pass->count));
    before.sources = sources;
    before.value = clone_array(as_source(pass->value), pass->count);
    for (int which = 0; which < SKV__MAX_STATE_ARRAYS && pass->state[which]; which++)
        before.state[which] =
            clone_array((struct skv__source){pass->state[which], sum_type}, pass->count).data;
    struct skv__target remainder = {pass->remainder, SKV_FLOAT32};
    if (pass->remainder)
        before.remainder = clone_array(as_source(remainder), pass->count).data;

    skv__run_pass(pass);
    for (size_t i = 0; i < pass->count; i++) {
        struct model_element expected = model_pass(&before, i);
        expect_element("value", pass->value, i, expected.value);
        if (pass->remainder)
            expect_element("remainder", remainder, i, expected.remainder);
        for (int which = 0; which < SKV__MAX_STATE_ARRAYS && pass->state[which]; which++)
            expect_element("state", (struct skv__target){pass->state[which], sum_type}, i,
                           expected.state[which]);
    }
    for (size_t i = 0; i < pass->copy_count; i++)
        expect_converted(pass->copies[i], as_source(pass->value), pass->count);
}

static void check_random_pass(skv_dtype dtype)
{
    struct skv__target inputs[MAX_SOURCES];
    struct skv__source sources[MAX_SOURCES];
    struct skv__target copies[MAX_COPIES];
    skv_optimizer optimizer = random_optimizer();
    struct skv__pass pass = {.sources = sources, .copies = copies};

    pass.count = random_count();
    pass.source_count = 1 + random_below(MAX_SOURCES);
    for (size_t i = 0; i < pass.source_count; i++) {
        bool is_repeat = i > 0 && random_below(8) == 0;
        inputs[i] =
            is_repeat ? inputs[0] : random_array(random_dtype_summed_like(dtype), pass.count);
        sources[i] = as_source(inputs[i]);
    }

    pass.value = random_below(3) == 0 ? inputs[random_below(pass.source_count)]
                                      : random_array(dtype, pass.count);
    pass.copy_count = random_below(MAX_COPIES + 1);
    for (size_t i = 0; i < pass.copy_count; i++)
        copies[i] = random_below(3) == 0
                        ? inputs[random_below(pass.source_count)]
                        : new_array(dtypes[random_below(LENGTH(dtypes))], pass.count);

    if (!model_is_integer(dtype) && random_below(3) != 0) {
        pass.optimizer = &optimizer;
        pass.step = 1 + (int64_t)(random_bits() >> (30 + random_below(34)));
        add_random_state(&pass);
    }
    if (random_below(3) == 0) {
        pass.conditioning.divisor = ONE_OF(0, 3);
        pass.conditioning.scale = ONE_OF(0, 0.7, 1e-60);
        pass.conditioning.limit = ONE_OF(0, 1.1, 1e-60, 1e60);
    }
    if (skv_dtype_size(pass.value.dtype) == 2 && random_below(2))
        pass.remainder = random_array(SKV_FLOAT32, pass.count).data;
    check_pass(&pass);
    free_arrays();
}

static void check_random_passes(void)
{
    for (size_t i = 0; i < LENGTH(dtypes); i++) {
        for (int round = 0; round < 500; round++)
            check_random_pass(dtypes[i]);
    }
}

const struct check random_pass_checks[] = {
    {"random passes", check_random_passes},
    {NULL, NULL},
};
