/* Ranks that agree, but differ in order, pace and form. */
#include "fixtures.h"
#include "random.h"

#include <stdio.h>

enum {
    LAYERS = 12
};

static const skv_key a = {"a", 0};

/* The sum of rank + 1 over the job. */
static int rank_total(void)
{
    return job_size() * (job_size() + 1) / 2;
}

static void rounds_add_all_ranks_to_the_value_of_rank_0(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = new_filled(runtime, 11, job_rank() + 1);
    OK(skv_init(store, a, gradient, NULL));
    HOLDS_ONLY(pulled(runtime, store, a), 1);
    HOLDS_ONLY(gradient, job_rank() + 1);
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (int round = 1; round <= 2; round++) {
        OK(skv_push(store, a, gradient, 0));
        HOLDS_ONLY(pulled(runtime, store, a), 1 + round * rank_total());
    }
}

static void ranks_are_added_in_order_whoever_comes_first(skv_runtime *runtime, skv_store *store)
{
    static const double terms[] = {1, 1e8, -1e8};
    skv_tensor *tensor = new_filled(runtime, 11, terms[job_rank()]);
    OK(skv_init(store, a, tensor, NULL));
    OK(skv_barrier(store));
    sleep_seconds(0.02 * (job_size() - 1 - job_rank()));
    OK(skv_pushpull(store, a, tensor, NULL, 0));
    HOLDS_ONLY(tensor, 0);
}

static skv_key layer_key(int layer, char name[static 16])
{
    snprintf(name, 16, "layer %d", layer);
    return layer % 2 ? skv_key_str(name) : skv_key_int(layer);
}

static void keys_may_come_in_different_orders(skv_runtime *runtime, skv_store *store)
{
    struct random random = {(uint64_t)job_rank()};
    skv_tensor *weights[LAYERS];
    int order[LAYERS];
    char name[16];
    OK(skv_store_set_updater(store, add_gradient, NULL));
    random_order(&random, order, LAYERS);
    for (int i = 0; i < LAYERS; i++) {
        weights[order[i]] = new_filled(runtime, 1 + order[i], 1000);
        OK(skv_init(store, layer_key(order[i], name), weights[order[i]], NULL));
    }
    for (int round = 0; round < 3; round++) {
        random_order(&random, order, LAYERS);
        for (int i = 0; i < LAYERS; i++) {
            skv_tensor *gradient = new_filled(runtime, 1 + order[i], order[i] * (job_rank() + 1));
            OK(skv_pushpull(store, layer_key(order[i], name), gradient, weights[order[i]], -i));
        }
    }
    for (int layer = 0; layer < LAYERS; layer++)
        HOLDS_ONLY(weights[layer], 1000 + 3 * layer * rank_total());
}

/* A push must let go of its value without the other ranks, who are at other keys. */
static void push_all_through_one_tensor(skv_runtime *runtime, skv_store *store, int64_t elements)
{
    skv_tensor *gradient = new_filled(runtime, elements, 0);
    skv_tensor *weights[LAYERS];
    for (int i = 0; i < LAYERS; i++) {
        int layer = (i + 5 * job_rank()) % LAYERS;
        weights[layer] = new_filled(runtime, elements, 0);
        OK(skv_init(store, skv_key_int(layer), gradient, NULL));
        submit_fill(runtime, gradient, layer * (job_rank() + 1));
        OK(skv_pushpull(store, skv_key_int(layer), gradient, weights[layer], i));
    }
    for (int layer = 0; layer < LAYERS; layer++) {
        HOLDS_ONLY(weights[layer], layer * rank_total());
        OK(skv_delete(store, skv_key_int(layer)));
    }
}

static void different_orders_may_share_one_gradient_tensor(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    push_all_through_one_tensor(runtime, store, 3);
    push_all_through_one_tensor(runtime, store, 300000);
}

static void push_and_pushpull_meet_in_one_round(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = new_filled(runtime, 11, job_rank() + 1);
    skv_tensor *out = new_filled(runtime, 11, 0);
    OK(skv_init(store, a, out, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (int round = 0; round < job_size(); round++) {
        if (round == job_rank())
            OK(skv_pushpull(store, a, gradient, out, 0));
        else
            OK(skv_push(store, a, gradient, 0));
    }
    HOLDS_ONLY(out, (job_rank() + 1) * rank_total());
    HOLDS_ONLY(pulled(runtime, store, a), job_size() * rank_total());
}

static void a_late_pull_gets_its_own_version(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *late = new_filled(runtime, 11, 0);
    struct gate gate;
    OK(skv_init(store, a, new_filled(runtime, 11, 1), NULL));
    close_gate(&gate, runtime, late, SKV_WRITE);
    OK(skv_pull(store, a, late, -100));
    OK(skv_overwrite(store, a, new_filled(runtime, 11, 2), 100));
    OK(skv_push(store, a, new_filled(runtime, 11, 3), 100));
    skv_tensor *newest = pulled(runtime, store, a);
    if (job_rank() == 1)
        sleep_seconds(0.05);
    open_gate(&gate);
    HOLDS_ONLY(late, 1);
    HOLDS_ONLY(newest, 3 * job_size());
}

static void a_rank_serves_while_it_computes_or_closes(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 8);
    OK(skv_init(store, a, new_filled(runtime, 11, 4), NULL));
    OK(skv_store_wait(store));
    if (job_rank() == 0) {
        HOLDS_ONLY(pulled(runtime, store, a), 4);
        post_note("pulled", NULL);
        sleep_seconds(0.1);
        HOLDS_ONLY(pulled(runtime, store, a), 4);
    } else {
        await_note("pulled", 0, NULL);
    }
    OK(skv_store_destroy(store));
}

static void a_barrier_waits_for_work_and_for_every_rank(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "dist_sync", 0);
    skv_tensor *tensor = VECTOR(runtime, 1);
    OK(skv_init(store, a, tensor, NULL));
    OK(skv_pushpull(store, a, tensor, NULL, 0));
    for (int late_rank = 0; late_rank < job_size(); late_rank++) {
        char note[NOTE_BYTES];
        if (job_rank() == late_rank) {
            sleep_seconds(0.05);
            post_note("arrived", NULL);
        }
        OK(skv_barrier(store));
        CHECK(read_note(job_folder(), "arrived", late_rank, note));
        EQUAL(get_real(array_of(tensor), 0), job_size());
    }
}

static void a_large_unsliced_key_travels_whole(skv_runtime *runtime)
{
    enum {
        ELEMENTS = 3000001
    };
    skv_store *store = open_store(runtime, "dist_sync", SKV_UNSLICED);
    skv_tensor *tensor = new_zeros(runtime, SKV_INT32, SHAPE(ELEMENTS));
    struct array array = array_of(tensor);
    int32_t *elements = array.data;
    for (int i = 0; i < ELEMENTS; i++)
        elements[i] = i * (job_rank() + 1);
    write_back(skv_tensor_data(tensor), array);
    OK(skv_init(store, a, tensor, NULL));
    OK(skv_pushpull(store, a, tensor, NULL, 0));
    OK(skv_wait_read(tensor));
    elements = array_of(tensor).data;
    for (int i = 0; i < ELEMENTS; i++)
        EQUAL(elements[i], i * rank_total());
}

static void keys_in_different_orders_may_share_an_output(skv_runtime *runtime, skv_store *store)
{
    skv_tensor *gradient = VECTOR(runtime, 1, 2, 3, 4);
    skv_tensor *out = VECTOR(runtime, 0, 0, 0, 0);
    for (int i = 0; i < 2; i++)
        OK(skv_init(store, skv_key_int(i), out, NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    for (int i = 0; i < 2; i++) {
        skv_key next = skv_key_int((i + job_rank()) % 2);
        OK(skv_pushpull(store, next, gradient, out, 0));
        OK(skv_pull(store, next, out, 0));
        OK(skv_pushpull(store, next, gradient, out, 0));
    }
    HOLDS(out, 4, 8, 12, 16);
}

static void creating_a_store_starts_serial_operations(skv_runtime *runtime, skv_store *store)
{
    OK(skv_runtime_set_schedule(runtime, SKV_SCHEDULE_SERIAL));
    skv_tensor *value = VECTOR(runtime, 7 + job_rank());
    OK(skv_broadcast(store, skv_key_int(0), value, NULL, 0, 0));
    if (job_rank() == 1)
        HOLDS(value, 7);
    OK(skv_store_destroy(open_store(runtime, "dist_sync", 0)));
}

SUITE(STORE_TEST(rounds_add_all_ranks_to_the_value_of_rank_0, RANKS(1) | RANKS(4)),
      STORE_TEST(ranks_are_added_in_order_whoever_comes_first, RANKS(3)),
      STORE_TEST(keys_may_come_in_different_orders, RANKS(4)),
      RUNTIME_TEST(different_orders_may_share_one_gradient_tensor, RANKS(2) | RANKS(3)),
      STORE_TEST(push_and_pushpull_meet_in_one_round, RANKS(3)),
      STORE_TEST(a_late_pull_gets_its_own_version, RANKS(2)),
      RUNTIME_TEST(a_rank_serves_while_it_computes_or_closes, RANKS(2)),
      RUNTIME_TEST(a_barrier_waits_for_work_and_for_every_rank, RANKS(3)),
      RUNTIME_TEST(a_large_unsliced_key_travels_whole, RANKS(2)),
      STORE_TEST(keys_in_different_orders_may_share_an_output, RANKS(2)),
      STORE_TEST(creating_a_store_starts_serial_operations, RANKS(2)))
