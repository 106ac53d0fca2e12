/* Optimizers, updaters and steps with known answers. */
#include "fixtures.h"

static const skv_key a = {"a", 0};
static const skv_key b = {"b", 0};

/* The last rank pushes `total`, and the others have no gradient. */
static void push_total(skv_runtime *runtime, skv_store *store, skv_key key, double total)
{
    OK(skv_push(store, key, job_rank() == job_size() - 1 ? VECTOR(runtime, total) : SKV_NO_GRADIENT,
                0));
}

static void set_sgd(skv_store *store, double learning_rate, double momentum)
{
    skv_optimizer sgd = skv_sgd(learning_rate);
    sgd.momentum = momentum;
    OK(skv_store_set_optimizer(store, &sgd));
}

static void two_stores_are_independent(skv_runtime *runtime, skv_store *store)
{
    skv_store *second = open_store(runtime, skv_store_type(store), 0);
    skv_key key = skv_key_int(0);
    skv_tensor *share = VECTOR(runtime, 1.0 / job_size());
    set_sgd(store, 0.1, 0);
    set_sgd(second, 0.5, 0);
    OK(skv_init(store, key, VECTOR(runtime, 1), NULL));
    OK(skv_init(second, key, VECTOR(runtime, 1), NULL));
    OK(skv_push(job_rank() % 2 ? store : second, key, share, 0));
    OK(skv_push(job_rank() % 2 ? second : store, key, share, 0));
    PULLS_ABOUT(runtime, store, key, 0.9);
    PULLS_ABOUT(runtime, second, key, 0.5);
    OK(skv_store_destroy(second));
}

static void overwrite_goes_past_the_optimizer(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, a, VECTOR(runtime, 1), NULL));
    set_sgd(store, 0.1, 0);
    OK(skv_overwrite(store, a, VECTOR(runtime, 5 + job_rank()), 0));
    push_total(runtime, store, a, 1);
    PULLS_ABOUT(runtime, store, a, 4.9);
}

static void momentum_lasts_until_the_rule_is_replaced(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, a, VECTOR(runtime, 1), NULL));
    set_sgd(store, 0.1, 0.9);
    push_total(runtime, store, a, 0.5);
    push_total(runtime, store, a, 0.5);
    PULLS_ABOUT(runtime, store, a, 0.855);

    OK(skv_push(store, a, SKV_NO_GRADIENT, 0));
    PULLS_ABOUT(runtime, store, a, 0.855);

    OK(skv_overwrite(store, a, VECTOR(runtime, 2), 0));
    OK(skv_store_set_learning_rate(store, 1));
    push_total(runtime, store, a, 0);
    PULLS_ABOUT(runtime, store, a, 2 - 0.9 * 0.95);

    set_sgd(store, 1, 0.9);
    push_total(runtime, store, a, 0);
    PULLS_ABOUT(runtime, store, a, 2 - 0.9 * 0.95);
}

static void half_sums_are_scaled_before_they_are_narrowed(skv_runtime *runtime, skv_store *store)
{
    skv_optimizer sgd = skv_sgd(1);
    sgd.gradient_scale = 0.25 / job_size();
    skv_tensor *gradient = VECTOR_OF(runtime, SKV_FLOAT16, 40000);
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, a, VECTOR_OF(runtime, SKV_FLOAT16, 0), NULL));
    OK(skv_push_many(store, (skv_entry[]){{a, gradient}, {a, gradient}}, 2, 0));
    PULLS(runtime, store, a, -20000);
}

static void a_push_uses_the_rule_of_its_call(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = VECTOR(runtime, 1);
    struct gate gate;
    OK(skv_init(store, a, VECTOR(runtime, 100), NULL));
    close_gate(&gate, runtime, gradient, SKV_READ_WRITE);
    set_sgd(store, 1, 0);
    OK(skv_push(store, a, gradient, 0));
    OK(skv_store_set_learning_rate(store, 10));
    OK(skv_push(store, a, gradient, 0));
    OK(skv_key_set_updater(store, a, add_gradient, NULL));
    OK(skv_push(store, a, gradient, 0));
    OK(skv_key_set_updater(store, a, NULL, NULL));
    OK(skv_push(store, a, gradient, 0));
    OK(skv_store_set_optimizer(store, NULL));
    open_gate(&gate);
    PULLS(runtime, store, a, 100 - 1 - 10 + 1 - 10);
    OK(skv_push(store, a, gradient, 0));
    PULLS(runtime, store, a, 1);
}

static void integer_keys_take_updaters_but_no_optimizer(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *value = VECTOR_OF(runtime, SKV_INT32, 3);
    OK(skv_init(store, a, value, NULL));
    set_sgd(store, 1, 0);
    CHECK(skv_push(store, a, value, 0) != SKV_OK);
    ERROR_MENTIONS("key \"a\"");
    OK(skv_store_set_updater(store, add_gradient, NULL));
    OK(skv_push(store, a, value, 0));
    PULLS(runtime, store, a, 6);
}

enum {
    OBSERVED_ELEMENTS = 10,
    OBSERVED_SLICE_ELEMENTS = 4
};

/* Each element of the key becomes its own index. */
static skv_status observe_slice(const skv_update *update, void *user)
{
    atomic_fetch_add((atomic_int *)user, 1);
    EQUAL(update->size, sizeof *update);
    CHECK(update->key.name && strcmp(update->key.name, "a") == 0);
    EQUAL(update->dtype, SKV_FLOAT32);
    EQUAL(update->rank, job_rank());
    CHECK(update->count > 0 && update->offset + update->count <= OBSERVED_ELEMENTS);
    for (int64_t i = 0; i < update->count; i++) {
        CHECK(((const float *)update->gradient)[i] == (float)(4 * job_size()));
        ((float *)update->value)[i] = (float)(update->offset + i);
    }
    return SKV_OK;
}

static int count_updater_calls(skv_runtime *runtime, skv_store *store, int64_t slice_bytes)
{
    atomic_int calls = 0;
    skv_key_options options = {.size = sizeof options, .slice_bytes = slice_bytes};
    skv_tensor *value = new_zeros(runtime, SKV_BFLOAT16, SHAPE(OBSERVED_ELEMENTS));
    submit_fill(runtime, value, 2);
    OK(skv_init(store, a, value, &options));
    OK(skv_key_set_updater(store, a, observe_slice, &calls));
    OK(skv_push_many(store, (skv_entry[]){{a, value}, {a, value}}, 2, 0));
    PULLS(runtime, store, a, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    OK(skv_delete(store, a));

    skv_tensor *total = VECTOR(runtime, atomic_load(&calls));
    OK(skv_init(store, b, total, NULL));
    OK(skv_pushpull(store, b, total, NULL, 0));
    OK(skv_delete(store, b));
    OK(skv_wait_read(total));
    return (int)get_real(array_of(total), 0);
}

static void an_updater_sees_each_slice_once(skv_runtime *runtime, skv_store *store)
{
    EQUAL(count_updater_calls(runtime, store, OBSERVED_SLICE_ELEMENTS * sizeof(uint16_t)), 3);
    EQUAL(count_updater_calls(runtime, store, SKV_UNSLICED), 1);
}

static void chained_pushes_all_count(void)
{
    static const char *const policies[] = {NULL, "eager", "prio", "lws", "dmdas", "modular-prio"};
    /* StarPU's own policies spin, so several ranks get one worker each. */
    for (size_t i = 0; i<2 * COUNT(policies); i += job_size()> 1 ? 2 : 1) {
        skv_runtime_options options = {
            .size = sizeof options, .workers = 1 + (int)(i % 2), .starpu_policy = policies[i / 2]};
        const char *policy = options.starpu_policy;
        set_context("policy %s, %d workers", policy ? policy : "default", options.workers);
        skv_runtime *runtime = NULL;
        OK(skv_runtime_create(&options, &runtime));
        CHECK(!policy || strcmp(describe_runtime(runtime).starpu_policy, policy) == 0);
        skv_store *store = open_store(runtime, job_size() > 1 ? "dist_sync" : "local", 0);
        skv_tensor *one = VECTOR(runtime, 1);
        OK(skv_init(store, a, VECTOR(runtime, 0), NULL));
        OK(skv_store_set_updater(store, add_gradient, NULL));
        for (int push = 0; push < 100; push++)
            OK(skv_push(store, a, one, push % 7));
        PULLS(runtime, store, a, 100 * job_size());
        OK(skv_runtime_destroy(runtime));
    }
}

static void a_step_adds_rounds_and_updates_once(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *weight = VECTOR(runtime, 8);
    skv_optimizer sgd = skv_sgd(100);
    sgd.weight_decay = 0.5;
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, a, weight, NULL));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, a, VECTOR(runtime, 1), weight, 0));
    OK(skv_push(store, a, VECTOR(runtime, 2), 0));
    PULLS(runtime, store, a, 8);
    submit_fill(runtime, weight, -1);
    HOLDS(weight, -1);
    OK(skv_store_set_learning_rate(store, 0.5));
    OK(skv_step_commit(store, NULL));
    HOLDS(weight, 8 - 0.5 * (3 * job_size() + 4));
}

static void an_open_step_allows_overwrites_and_new_keys(skv_runtime *runtime, skv_store *store)
{
    const skv_optimizer slow = skv_sgd(0.25);
    skv_tensor *weight = VECTOR(runtime, 0);
    skv_tensor *norm = VECTOR(runtime, 0);
    set_sgd(store, 1, 0.5);
    OK(skv_init(store, a, VECTOR(runtime, 8), NULL));
    push_total(runtime, store, a, 2);

    OK(skv_step_begin(store));
    OK(skv_pushpull(store, a, job_rank() == 0 ? VECTOR(runtime, 3) : SKV_NO_GRADIENT, weight, 0));
    OK(skv_overwrite(store, a, VECTOR(runtime, 100 + job_rank()), 0));
    OK(skv_init(store, b, VECTOR(runtime, 10), NULL));
    OK(skv_key_set_optimizer(store, b, &slow));
    push_total(runtime, store, b, 4);
    PULLS(runtime, store, a, 100);
    PULLS(runtime, store, b, 10);
    OK(skv_step_commit(store, &(skv_commit_options){sizeof(skv_commit_options), .norm = norm}));
    HOLDS(weight, 100 - (0.5 * 2 + 3));
    PULLS(runtime, store, b, 9);
    HOLDS(norm, 5);
}

static void a_skipped_step_changes_nothing(skv_runtime *runtime, skv_store *store)
{
    skv_commit_options skip = {.size = sizeof skip, .skip = 1};
    skv_tensor *gradient = VECTOR(runtime, 50);
    set_sgd(store, 1, 0.5);
    OK(skv_init(store, a, VECTOR(runtime, 8), NULL));
    OK(skv_step_begin(store));
    OK(skv_pushpull(store, a, gradient, NULL, 0));
    OK(skv_step_commit(store, &skip));
    HOLDS(gradient, 8);

    OK(skv_step_begin(store));
    push_total(runtime, store, a, 1);
    OK(skv_step_commit(store, NULL));
    PULLS(runtime, store, a, 7);
}

static void an_open_step_protects_what_it_needs(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *value = VECTOR(runtime, 3);
    skv_tensor *out = VECTOR(runtime, 0);
    OK(skv_init_many(store, (skv_entry[]){{a, value}, {b, value}}, 2, NULL));
    FAILS(SKV_ERR_STATE, skv_step_commit(store, NULL));
    OK(skv_step_begin(store));
    FAILS(SKV_ERR_STATE, skv_step_begin(store));
    OK(skv_pushpull(store, a, value, out, 0));
    FAILS(SKV_ERR_STATE, skv_delete(store, a));
    FAILS(SKV_ERR_STATE, skv_tensor_destroy(out));
    OK(skv_delete(store, b));
    OK(skv_tensor_destroy(value));
    OK(skv_step_commit(store, NULL));
    HOLDS(out, 3 * job_size());
    OK(skv_tensor_destroy(out));
}

static void destroying_a_store_drops_its_open_step(skv_runtime *runtime, skv_store *store)
{
    skv_store *doomed = open_store(runtime, skv_store_type(store), 0);
    skv_tensor *out = VECTOR(runtime, -1);
    OK(skv_init(doomed, a, VECTOR(runtime, 1), NULL));
    OK(skv_step_begin(doomed));
    OK(skv_pushpull(doomed, a, VECTOR(runtime, 2), out, 0));
    OK(skv_store_destroy(doomed));
    HOLDS(out, -1);
    OK(skv_tensor_destroy(out));
}

static void a_key_may_opt_out_of_the_stores_optimizer(skv_runtime *runtime, skv_store *store)
{
    const skv_key metric = skv_key_str("metric");
    const skv_key counter = skv_key_str("counter");
    const skv_optimizer sgd = skv_sgd(1);
    skv_tensor *three = VECTOR(runtime, 3);
    skv_tensor *one = VECTOR_OF(runtime, SKV_INT64, 1);
    OK(skv_store_set_optimizer(store, &sgd));
    OK(skv_init(store, metric, three, NULL));
    OK(skv_init(store, counter, one, NULL));
    OK(skv_key_set_replace(store, metric));
    OK(skv_key_set_replace(store, counter));
    FAILS(SKV_ERR_NOT_FOUND, skv_key_set_replace(store, skv_key_str("missing")));
    OK(skv_push_many(store, (skv_entry[]){{metric, three}, {counter, one}}, 2, 0));
    PULLS(runtime, store, metric, 3 * job_size());
    PULLS(runtime, store, counter, job_size());

    OK(skv_key_set_optimizer(store, metric, NULL));
    OK(skv_push(store, metric, three, 0));
    PULLS(runtime, store, metric, 0);
}

SUITE(STORE_TEST(two_stores_are_independent, ALONE | RANKS(2)),
      STORE_TEST(overwrite_goes_past_the_optimizer, ALONE | RANKS(2)),
      STORE_TEST(momentum_lasts_until_the_rule_is_replaced, ALONE | RANKS(2)),
      STORE_TEST(half_sums_are_scaled_before_they_are_narrowed, ALONE | RANKS(2)),
      STORE_TEST(a_push_uses_the_rule_of_its_call, ALONE),
      STORE_TEST(integer_keys_take_updaters_but_no_optimizer, ALONE),
      STORE_TEST(an_updater_sees_each_slice_once, ALONE | RANKS(3)),
      TEST(chained_pushes_all_count, ALONE | RANKS(2) | UNBOUND | NOT_ON_DEVICES),
      STORE_TEST(a_step_adds_rounds_and_updates_once, ALONE | RANKS(2)),
      STORE_TEST(an_open_step_allows_overwrites_and_new_keys, ALONE | RANKS(2)),
      STORE_TEST(a_skipped_step_changes_nothing, ALONE),
      STORE_TEST(an_open_step_protects_what_it_needs, ALONE),
      STORE_TEST(destroying_a_store_drops_its_open_step, ALONE | RANKS(2)),
      STORE_TEST(a_key_may_opt_out_of_the_stores_optimizer, ALONE | RANKS(2)))
