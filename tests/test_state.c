/* Reading and replacing an optimizer's state. */
#include "gradient_fixtures.h"
#include "model_optimizer.h"

#include <math.h>
#include <stdio.h>

static const skv_key a = {"a", 0};

static skv_tensor *pulled_state(skv_runtime *runtime, skv_store *store, skv_key key,
                                const char *name)
{
    skv_key_info info = describe_key(store, key);
    skv_tensor *out = strcmp(name, "step") == 0
                          ? new_zeros(runtime, SKV_INT64, 0, NULL)
                          : new_zeros(runtime, sum_type(info.dtype), info.ndim, info.shape);
    fill_elements(out, -1);
    OK(skv_pull_state(store, key, name, out, 0));
    return out;
}

#define HAS_STATE(name, ...) HOLDS(pulled_state(runtime, store, a, name), __VA_ARGS__)
#define COUNT_OF(number) new_vector(runtime, SKV_INT64, NUMBERS(number))

static skv_optimizer with(skv_optimizer optimizer, double momentum, uint32_t flags)
{
    optimizer.momentum = momentum;
    optimizer.flags = flags;
    return optimizer;
}

/* Three zeros, under SGD with a rate of 1 and a momentum of one half. */
static void start_with_momentum(skv_runtime *runtime, skv_store *store)
{
    use_optimizer(store, with(skv_sgd(1), 0.5, 0));
    OK(skv_init(store, a, VECTOR(runtime, 0, 0, 0), NULL));
}

static void push_total(skv_store *store, skv_tensor *total)
{
    OK(skv_push(store, a, from_last_rank(total), 0));
}

/* ---- Every optimizer, against the formulas ---- */

enum {
    ELEMENTS = 9
};

struct subject {
    skv_optimizer optimizer;
    const char *names[3]; /* in the order of the model's states */
    skv_dtype dtype;
    skv_key key;
};

static skv_tensor *numbers_for(skv_runtime *runtime, const struct subject *subject, int step)
{
    double numbers[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        numbers[i] = sin(1 + 7 * step + 3 * i);
    return new_vector(runtime, subject->dtype, ELEMENTS, numbers);
}

static void train(skv_runtime *runtime, skv_store *store, const struct subject *subject, int first,
                  struct key *model)
{
    for (int step = first; step < first + 3; step++) {
        skv_tensor *gradient = numbers_for(runtime, subject, step);
        struct array elements = array_of(gradient);
        OK(skv_push(store, subject->key, from_last_rank(gradient), 0));
        model->updates++;
        for (size_t i = 0; i < ELEMENTS; i++)
            optimize_element(model, &subject->optimizer, i, get_real(elements, i));
    }
}

/* Gives the store `to`, unless it is null, what it has checked. */
static void check_part(skv_runtime *runtime, skv_store *store, skv_key key, const char *name,
                       struct array expected, skv_store *to)
{
    skv_tensor *part = pulled_state(runtime, store, key, name);
    OK(skv_wait_read(part));
    if (first_difference(array_of(part), expected) < expected.count)
        FAIL("%s differs from the model's", name);
    if (to)
        OK(skv_overwrite_state(to, key, name, part, 0));
}

static void check_key(skv_runtime *runtime, skv_store *store, const struct subject *subject,
                      const struct key *model, skv_store *to)
{
    skv_tensor *value = new_zeros(runtime, subject->dtype, SHAPE(ELEMENTS));
    double room[ELEMENTS];
    struct array rounded = {room, subject->dtype, ELEMENTS};
    convert_array(rounded, model->master);
    OK(skv_pull(store, subject->key, value, 0));
    OK(skv_wait_read(value));
    EQUAL(first_difference(array_of(value), rounded), ELEMENTS);
    if (sum_type(subject->dtype) != subject->dtype)
        check_part(runtime, store, subject->key, "master", model->master, to);
    else if (to)
        OK(skv_overwrite(to, subject->key, value, 0));

    int64_t updates = model->updates;
    check_part(runtime, store, subject->key, "step", (struct array){&updates, SKV_INT64, 1}, to);
    for (size_t i = 0; i < COUNT(subject->names); i++)
        if (subject->names[i])
            check_part(runtime, store, subject->key, subject->names[i], model->states[i], to);
}

static void resume(skv_runtime *runtime, skv_store *const stores[2], const struct subject *subject)
{
    double room[4][ELEMENTS] = {{0}};
    struct key model = {.master = {room[3], sum_type(subject->dtype), ELEMENTS}};
    for (size_t i = 0; i < COUNT(model.states); i++)
        model.states[i] = (struct array){room[i], model.master.dtype, ELEMENTS};
    convert_array(model.master, array_of(numbers_for(runtime, subject, -1)));
    for (int i = 0; i < 2; i++) {
        OK(skv_init(stores[i], subject->key, numbers_for(runtime, subject, -1 - i), NULL));
        OK(skv_key_set_optimizer(stores[i], subject->key, &subject->optimizer));
    }
    train(runtime, stores[0], subject, 0, &model);
    check_key(runtime, stores[0], subject, &model, stores[1]);
    train(runtime, stores[1], subject, 3, &model);
    check_key(runtime, stores[1], subject, &model, NULL);
}

static void pulled_state_resumes_training_in_another_store(skv_runtime *runtime)
{
    static const skv_dtype dtypes[] = {SKV_FLOAT32, SKV_FLOAT64, SKV_FLOAT16, SKV_BFLOAT16};
    struct subject subjects[] = {
        {with(skv_sgd(0.1), 0.9, SKV_OPTIMIZER_NESTEROV), .names = {"momentum_buffer"}},
        {skv_adam(0.1), .names = {"exp_avg", "exp_avg_sq"}},
        {skv_adamw(0.1), .names = {"exp_avg", "exp_avg_sq"}},
        {skv_adagrad(0.1), .names = {NULL, "sum"}},
        {with(skv_rmsprop(0.1), 0.5, SKV_OPTIMIZER_CENTERED),
         .names = {"momentum_buffer", "square_avg", "grad_avg"}},
        {with(skv_rmsprop(0.1), 0, SKV_OPTIMIZER_CENTERED),
         .names = {"momentum_buffer", "square_avg", "grad_avg"}},
        {skv_ftrl(0.1), .names = {"z", "n"}},
    };
    skv_store *stores[] = {open_store(runtime, job_size() > 1 ? "dist_sync" : "local", 12),
                           open_store(runtime, "dist_sync", 16)};
    for (size_t i = 0; i < COUNT(subjects) * COUNT(dtypes); i++) {
        struct subject *subject = &subjects[i / COUNT(dtypes)];
        subject->dtype = dtypes[i % COUNT(dtypes)];
        subject->key = skv_key_int((int64_t)i);
        set_context("optimizer %zu, %s", i / COUNT(dtypes), skv_dtype_name(subject->dtype));
        resume(runtime, stores, subject);
    }
    OK(skv_store_destroy(stores[0]));
    OK(skv_store_destroy(stores[1]));
}

/* ---- Known answers ---- */

static void state_lasts_as_long_as_its_rule(skv_runtime *runtime, skv_store *store)
{
    start_with_momentum(runtime, store);
    HAS_STATE("momentum_buffer", 0, 0, 0);
    HAS_STATE("step", 0);
    push_total(store, VECTOR(runtime, 1, 2, 3));
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(7 - 9 * job_rank()), 0));
    HAS_STATE("momentum_buffer", 1, 2, 3);
    HAS_STATE("step", 7);

    use_optimizer(store, with(skv_sgd(1), 0.5, 0));
    HAS_STATE("momentum_buffer", 0, 0, 0);
    HAS_STATE("step", 0);
    OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, 8, 4, 2 + job_rank()), 0));
    HAS_STATE("step", 0);
    push_total(store, VECTOR(runtime, 0, 0, 0));
    PULLS(runtime, store, a, -5, -4, -4);

    /* Without momentum the array rests, and may still be read and replaced. */
    const skv_optimizer plain = skv_sgd(1);
    OK(skv_store_set_hyperparameters(store, &plain));
    push_total(store, VECTOR(runtime, 1, 1, 1));
    HAS_STATE("momentum_buffer", 4, 2, 1);
    HAS_STATE("step", 2);

    use_optimizer(store, skv_adam(1));
    OK(skv_overwrite_state(store, a, "exp_avg_sq", VECTOR(runtime, 1, 2, 3), 0));
    HAS_STATE("exp_avg", 0, 0, 0);
    HAS_STATE("exp_avg_sq", 1, 2, 3);
    PULLS(runtime, store, a, -6, -5, -5);
}

/* No other rank pulls, and none waits before the end. */
static void one_rank_pulls_while_all_go_on(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *momenta[8] = {NULL};
    skv_tensor *counts[COUNT(momenta)] = {NULL};
    start_with_momentum(runtime, store);
    for (size_t step = 0; step < COUNT(momenta); step++) {
        OK(skv_step_begin(store));
        push_total(store, VECTOR(runtime, 1, 1, 1));
        if (job_rank() == 0) {
            momenta[step] = pulled_state(runtime, store, a, "momentum_buffer");
            counts[step] = VECTOR(runtime, -1);
            OK(skv_pull_state(store, a, "step", counts[step], -1));
        }
        OK(skv_step_commit(store, NULL));
    }
    for (size_t step = 0; job_rank() == 0 && step < COUNT(momenta); step++) {
        HOLDS_ONLY(momenta[step], 2 - ldexp(2, -(int)step));
        HOLDS(counts[step], (double)step);
    }
}

/* Every check waits, so none can be waiting for the commit. */
static void an_open_step_goes_on_from_replaced_state(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *weights = VECTOR_OF(runtime, SKV_BFLOAT16, 0, 0, 0);
    OK(skv_step_begin(store));
    OK(skv_init(store, a, weights, NULL));
    OK(skv_wait_write(weights));
    use_optimizer(store, with(skv_sgd(1), 0.5, 0));
    push_total(store, VECTOR_OF(runtime, SKV_BFLOAT16, 1, 1, 1));
    OK(skv_overwrite_state(store, a, "master", VECTOR(runtime, 10, 20, 30), 0));
    OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, 2, 4, 6), 0));
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(5), 0));
    PULLS(runtime, store, a, 10, 20, 30);
    HAS_STATE("momentum_buffer", 2, 4, 6);
    HAS_STATE("step", 5);
    OK(skv_store_wait(store));
    OK(skv_step_commit(store, NULL));
    PULLS(runtime, store, a, 8, 17, 26);
    HAS_STATE("momentum_buffer", 2, 3, 4);
    HAS_STATE("step", 6);
}

static void state_is_served_by_a_rank_that_has_left(skv_runtime *runtime, skv_store *store)
{
    start_with_momentum(runtime, store);
    if (job_rank() == 0) {
        OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, 2, 4, 6), 0));
        OK(skv_push(store, a, VECTOR(runtime, 1, 1, 1), 0));
        HAS_STATE("momentum_buffer", 2, 3, 4);
    }
    OK(skv_leave(store));

    if (is_last_rank()) {
        OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, 9, 9, 9), 0));
        FAILS(SKV_ERR_STATE, skv_store_wait(store));
        ERROR_MENTIONS("rank 0 has left");
        OK(skv_clear_failure(store, a));
    }
    OK(skv_leave(store));
    HAS_STATE("momentum_buffer", 2, 3, 4);
    forget_failures(runtime);
}

/* The rows are all in the last slice. */
static void count_pushes_of_rows(skv_runtime *runtime, skv_store *store, int updates_per_push)
{
    start_with_momentum(runtime, store);
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(10), 0));
    OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, 4, 4, 4), 0));
    OK(skv_push(store, a, new_row_range(runtime, SHAPE(3), 2, 1, 0), 0));
    OK(skv_push(store, a, SKV_NO_GRADIENT, 0));
    OK(skv_barrier(store));
    HAS_STATE("step", 10 + updates_per_push);
    HAS_STATE("momentum_buffer", 4, 4, ldexp(4, -updates_per_push));
    OK(skv_store_destroy(store));
}

static void a_push_of_rows_counts_for_the_whole_key(skv_runtime *runtime)
{
    count_pushes_of_rows(runtime, open_store(runtime, "dist_sync", 4), 1);
    count_pushes_of_rows(runtime, open_store(runtime, "dist_async", 4), job_size());
}

static void asynchronous_ranks_with_their_own_rates_replace_state(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_async", 4);
    start_with_momentum(runtime, store);
    OK(skv_store_set_learning_rate(store, 1 + job_rank()));
    OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, 2, 4, 6), 0));
    HAS_STATE("momentum_buffer", 2, 4, 6);

    /* They must still mean the same optimizer's state. */
    use_optimizer(store, is_last_rank() ? skv_adam(1) : skv_adamw(1));
    OK(skv_overwrite_state(store, a, "exp_avg", VECTOR(runtime, 9, 9, 9), 0));
    FAILS(SKV_ERR_MISMATCH, skv_store_wait(store));
    ERROR_MENTIONS("AdamW");
    OK(skv_store_destroy(store));
}

static void master_weights_decide_the_value(skv_runtime *runtime, skv_store *store)
{
    const double fine = 1 + 0x1p-20;
    use_optimizer(store, skv_sgd(1));
    OK(skv_init(store, a, VECTOR_OF(runtime, SKV_BFLOAT16, 1, 2), NULL));
    HAS_STATE("master", 1, 2);
    OK(skv_overwrite_state(store, a, "master", VECTOR(runtime, fine, -0.0), 0));
    PULLS(runtime, store, a, 1, 0);
    CHECK(signbit(element_of(pulled_state(runtime, store, a, "master"), 1)));

    OK(skv_store_set_updater(store, add_gradient, NULL));
    push_total(store, VECTOR_OF(runtime, SKV_BFLOAT16, 1, 1));
    HAS_STATE("master", 1 + fine, 1);
    OK(skv_overwrite(store, a, VECTOR_OF(runtime, SKV_BFLOAT16, 2, 3), 0));
    HAS_STATE("master", 2, 3);

    /* They are a new value, so they clear a mark. */
    use_optimizer(store, skv_sgd(1));
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(-1), 0));
    FAILS(SKV_ERR_INVALID, skv_store_wait(store));
    OK(skv_overwrite_state(store, a, "master", VECTOR(runtime, 4, 5), 0));
    PULLS(runtime, store, a, 4, 5);
}

static void state_is_whole_on_the_wire_and_in_a_checkpoint(skv_runtime *runtime, skv_store *store)
{
    const double fine = 1 + 0x1p-20;
    char path[NOTE_BYTES];
    snprintf(path, sizeof path, "%s/saved", job_folder());
    start_with_momentum(runtime, store);
    if (can_compress(store))
        use_compression(store, SKV_COMPRESS_BFLOAT16, 0);
    OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, fine, 2, fine), 0));
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(0x1p53), 0));
    OK(skv_save(store, path, NULL));
    use_optimizer(store, with(skv_sgd(1), 0.5, 0));
    push_total(store, VECTOR(runtime, 1, 1, 1));
    OK(skv_load(store, path, NULL));
    HAS_STATE("momentum_buffer", fine, 2, fine);
    HAS_STATE("step", 0x1p53);
}

static void a_key_without_elements_has_a_count(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *nothing = new_filled(runtime, 0, 0);
    use_optimizer(store, skv_adagrad(1));
    OK(skv_init(store, a, nothing, NULL));
    OK(skv_overwrite_state(store, a, "sum", nothing, 0));
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(4), 0));
    push_total(store, nothing);
    OK(skv_wait_read(pulled_state(runtime, store, a, "sum")));
    HAS_STATE("step", 5);
}

/* ---- Errors ---- */

#define REFUSED(status, call, text) (FAILS(status, call), ERROR_MENTIONS(text))

static void wrong_names_and_tensors_are_refused(skv_runtime *runtime, skv_store *store)
{
    const skv_key table = {"table", 0};
    const skv_key integers = {"integers", 0};
    skv_tensor *two = VECTOR(runtime, 1, 2);
    skv_tensor *half = VECTOR_OF(runtime, SKV_FLOAT16, 1, 2);
    skv_tensor *rows = new_row_range(runtime, SHAPE(2), 0, 1, 1);
    skv_tensor *count = COUNT_OF(1);
    FAILS(SKV_ERR_NOT_FOUND, skv_pull_state(store, a, "sum", two, 0));
    OK(skv_init_many(store, (skv_entry[]){{a, half}, {table, rows}, {integers, count}}, 3, NULL));
    REFUSED(SKV_ERR_STATE, skv_pull_state(store, a, "master", two, 0), "no optimizer");
    use_optimizer(store, skv_rmsprop(1));
    REFUSED(SKV_ERR_STATE, skv_pull_state(store, integers, "step", count, 0), "no optimizer");
    REFUSED(SKV_ERR_UNSUPPORTED, skv_pull_state(store, table, "step", count, 0), "row-sparse");
    REFUSED(SKV_ERR_INVALID, skv_overwrite_state(store, a, "exp_avg", two, 0),
            "it has: square_avg, momentum_buffer, grad_avg, step, master");
    REFUSED(SKV_ERR_INVALID, skv_overwrite_state(store, a, "master", half, 0), "float32 (2)");
    REFUSED(SKV_ERR_INVALID, skv_pull_state(store, a, "grad_avg", count, 0), "float32 (2)");
    REFUSED(SKV_ERR_INVALID, skv_pull_state(store, a, "grad_avg", rows, 0), "row-sparse");
    REFUSED(SKV_ERR_INVALID, skv_pull_state(store, a, "step", two, 0), "one int64");
    REFUSED(SKV_ERR_INVALID, skv_overwrite_state(store, a, "step", VECTOR(runtime, 1), 0), "int64");
    INVALID(skv_overwrite_state(store, a, "master", SKV_NO_GRADIENT, 0));
    INVALID(skv_pull_state(store, a, "step", NULL, 0));
    INVALID(skv_pull_state(store, a, NULL, count, 0));
    INVALID(skv_pull_state(NULL, a, "step", count, 0));
    HAS_STATE("master", 1, 2);
}

/* The last change has marked the key on every rank, and has replaced nothing. */
static void check_failed_whole(skv_runtime *runtime, skv_store *store, skv_status status,
                               const char *text)
{
    REFUSED(status, skv_store_wait(store), text);
    FAILS(status, skv_wait_read(pulled_state(runtime, store, a, "step")));
    OK(skv_overwrite_state(store, a, "momentum_buffer", VECTOR(runtime, 9, 9, 9), 0));
    FAILS(status, skv_store_wait(store));
    OK(skv_clear_failure(store, a));
    HAS_STATE("momentum_buffer", 1, 2, 3);
    HAS_STATE("step", 1);
    PULLS(runtime, store, a, -1, -2, -3);
    forget_failures(runtime);
}

static void a_bad_overwrite_of_state_loses_nothing(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *nines = VECTOR(runtime, 9, 9, 9);
    start_with_momentum(runtime, store);
    push_total(store, VECTOR(runtime, 1, 2, 3));
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(-1), 0));
    check_failed_whole(runtime, store, SKV_ERR_INVALID, "\"step\" is -1");
    OK(skv_overwrite_state(store, a, "step", COUNT_OF(0x1p62), 0));
    check_failed_whole(runtime, store, SKV_ERR_INVALID, "2^53");
    if (job_size() == 1)
        return;

    OK(is_last_rank() ? skv_overwrite_state(store, a, "momentum_buffer", nines, 0)
                      : skv_overwrite_state(store, a, "step", COUNT_OF(9), 0));
    check_failed_whole(runtime, store, SKV_ERR_MISMATCH, "overwrites momentum_buffer");
    OK(is_last_rank() ? skv_overwrite_state(store, a, "step", COUNT_OF(9), 0)
                      : skv_overwrite(store, a, nines, 0));
    check_failed_whole(runtime, store, SKV_ERR_MISMATCH, "rank 0 overwrites the value");
}

SUITE(RUNTIME_TEST(pulled_state_resumes_training_in_another_store, ALONE | RANKS(2) | RANKS(3)),
      STORE_TEST(state_lasts_as_long_as_its_rule, ALONE | RANKS(2)),
      STORE_TEST(one_rank_pulls_while_all_go_on, ALONE | RANKS(3)),
      STORE_TEST(an_open_step_goes_on_from_replaced_state, ALONE | RANKS(2)),
      STORE_TEST(state_is_served_by_a_rank_that_has_left, RANKS(2)),
      RUNTIME_TEST(a_push_of_rows_counts_for_the_whole_key, RANKS(2)),
      RUNTIME_TEST(asynchronous_ranks_with_their_own_rates_replace_state, RANKS(2)),
      STORE_TEST(master_weights_decide_the_value, ALONE | RANKS(2)),
      STORE_TEST(state_is_whole_on_the_wire_and_in_a_checkpoint, RANKS(2)),
      STORE_TEST(a_key_without_elements_has_a_count, RANKS(2)),
      STORE_TEST(wrong_names_and_tensors_are_refused, ALONE),
      STORE_TEST(a_bad_overwrite_of_state_loses_nothing, ALONE | RANKS(2)))
