/* Calls from several threads at once. */
#include "fixtures.h"

#include <pthread.h>
#include <stdio.h>

enum {
    THREADS = 4,
    ROUNDS = 30
};

static const skv_key shared_key = {"shared", 0};

struct caller {
    pthread_t thread;
    int index;
    skv_runtime *runtime;
    skv_store *store;
};

static void run_in_threads(void *(*function)(void *), skv_runtime *runtime, skv_store *store)
{
    struct caller callers[THREADS];
    for (int i = 0; i < THREADS; i++) {
        callers[i] = (struct caller){.index = i, .runtime = runtime, .store = store};
        CHECK(pthread_create(&callers[i].thread, NULL, function, &callers[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_join(callers[i].thread, NULL) == 0);
}

static void *use_a_key_of_its_own(void *argument)
{
    const struct caller *caller = argument;
    skv_key key = skv_key_int(caller->index);
    for (int round = 0; round < ROUNDS; round++) {
        skv_tensor *tensor = new_filled(caller->runtime, 1 + round % 5, 100);
        OK(skv_init(caller->store, key, tensor, NULL));
        OK(skv_key_set_updater(caller->store, key, add_gradient, NULL));
        submit_fill(caller->runtime, tensor, round);
        OK(skv_pushpull(caller->store, key, tensor, NULL, caller->index));
        CHECK(count_keys(caller->store) <= THREADS);
        OK(skv_delete(caller->store, key));
        HOLDS_ONLY(tensor, 100 + round * job_size());
        OK(skv_tensor_destroy(tensor));
    }
    return NULL;
}

static void threads_use_keys_of_their_own(skv_runtime *runtime, skv_store *store)
{
    run_in_threads(use_a_key_of_its_own, runtime, store);
}

/* Ranks must order the changes to a key alike, which pushes of ones do in any interleaving. */
static void *push_to_the_shared_key(void *argument)
{
    const struct caller *caller = argument;
    skv_tensor *ones = new_filled(caller->runtime, 3, 1);
    skv_tensor *out = new_filled(caller->runtime, 3, 0);
    for (int round = 0; round < ROUNDS; round++) {
        OK(skv_pushpull(caller->store, shared_key, ones, out, round % 3));
        if (job_size() == 1 && round % 8 == caller->index)
            OK(skv_wait_all(caller->runtime));
    }
    OK(skv_wait_read(out));
    CHECK(get_real(array_of(out), 0) >= ROUNDS * job_size());
    HOLDS_ONLY(out, get_real(array_of(out), 0));
    return NULL;
}

static void threads_share_a_key(skv_runtime *runtime, skv_store *store)
{
    OK(skv_init(store, shared_key, new_filled(runtime, 3, 0), NULL));
    OK(skv_store_set_updater(store, add_gradient, NULL));
    run_in_threads(push_to_the_shared_key, runtime, store);
    HOLDS_ONLY(pulled(runtime, store, shared_key), THREADS * ROUNDS * job_size());
}

static void *fail_with_own_key(void *argument)
{
    const struct caller *caller = argument;
    char expected[32];
    snprintf(expected, sizeof expected, "key %d", caller->index);
    FAILS(SKV_ERR_NOT_FOUND, skv_delete(caller->store, skv_key_int(caller->index)));
    sleep_seconds(0.005);
    ERROR_MENTIONS(expected);
    return NULL;
}

static void each_thread_has_its_own_message(skv_runtime *runtime, skv_store *store)
{
    FAILS(SKV_ERR_NOT_FOUND, skv_delete(store, shared_key));
    run_in_threads(fail_with_own_key, runtime, store);
    ERROR_MENTIONS("key \"shared\"");
}

SUITE(STORE_TEST(threads_use_keys_of_their_own, ALONE | RANKS(2)),
      STORE_TEST(threads_share_a_key, ALONE | RANKS(2)),
      STORE_TEST(each_thread_has_its_own_message, ALONE))
