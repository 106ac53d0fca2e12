/* The sequencer by itself, with items that only write down when they ran. */
#include "fixtures.h"

#include "ops/sequencer.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_ITEMS = 300,
    URGENT = 100
};

struct log {
    struct skv__sequencer *sequencer;
    struct gate gate; /* holds the first batch */
    int numbers[MOST_ITEMS];
    int batches[MOST_ITEMS];
    int batch_count;
    atomic_int count;
    _Atomic(struct skv__error *) failure;
};

static int number_in(const struct skv__item *item)
{
    int number;
    memcpy(&number, item->data, sizeof number);
    return number;
}

static void write_down(void *context, const struct skv__batch *batch)
{
    struct log *log = context;
    log->gate.entered = true;
    while (!log->gate.open)
        sleep_seconds(0.001);
    const struct skv__item *item;
    STAILQ_FOREACH (item, &batch->items, link) {
        CHECK(log->count < MOST_ITEMS);
        log->numbers[log->count] = number_in(item);
        log->batches[log->count] = log->batch_count;
        log->count++;
    }
    log->batch_count++;
}

static void keep_failure(void *context, struct skv__error *failure)
{
    ((struct log *)context)->failure = skv__error_retain(failure);
}

static void describe(const struct skv__item *item, char *text, size_t room)
{
    snprintf(text, room, "item %d", number_in(item));
}

static struct log *open_log(skv_runtime *runtime, bool is_held)
{
    struct log *log = allocate(sizeof *log);
    log->gate.open = !is_held;
    OK(skv__sequencer_open("test", runtime, runtime->transport,
                           (struct skv__sequencer_user){write_down, keep_failure, describe, log},
                           &log->sequencer));
    meet_other_ranks();
    return log;
}

static void close_log(struct log *log)
{
    meet_other_ranks();
    skv__sequencer_close(log->sequencer);
    skv__error_release(log->failure);
    free(log);
}

/* Items of many lengths, so that a batch needs several messages. */
static void offer(struct log *log, int number, struct skv__offer terms)
{
    int data[SKV__MOST_ITEM_BYTES / sizeof(int)] = {number};
    terms.bytes = (uint32_t)((1 + (size_t)number * 37 % COUNT(data)) * sizeof(int));
    skv__sequencer_offer(log->sequencer, terms, data);
}

static void await_items(struct log *log, int count)
{
    while (log->count < count) {
        CHECK(!log->failure);
        sleep_seconds(0.001);
    }
    EQUAL(log->count, count);
}

static int position_of(const struct log *log, int number)
{
    for (int i = 0; i < log->count; i++)
        if (log->numbers[i] == number)
            return i;
    FAIL("item %d has not run", number);
}

/* Leaves rank 0 with items 0 and 1 offered, and no room for another batch. */
static void fill_the_way(struct log *log)
{
    struct skv__offer heavy = {.weight = SKV__BATCH_WEIGHT, .speaks_for_all = true};
    offer(log, 0, heavy);
    while (!log->gate.entered)
        sleep_seconds(0.001);
    offer(log, 1, heavy);
}

static void all_ranks_run_the_same_batches(skv_runtime *runtime)
{
    static const int strides[MAX_RANKS] = {1, 7, 299, 11};
    struct log *log = open_log(runtime, false);
    for (int i = 0; i < MOST_ITEMS; i++) {
        int number = i * strides[job_rank()] % MOST_ITEMS;
        offer(log, number, (struct skv__offer){.priority = number % 5 - job_rank()});
    }
    await_items(log, MOST_ITEMS);
    uint64_t digest = 0;
    for (int i = 0; i < MOST_ITEMS; i++)
        digest = (digest * 31 + (uint64_t)position_of(log, i)) * 31 + (uint64_t)log->batches[i];
    char ours[NOTE_BYTES];
    char first[NOTE_BYTES];
    snprintf(ours, sizeof ours, "%llu", (unsigned long long)digest);
    post_note("digest", ours);
    await_note("digest", 0, first);
    CHECK(strcmp(ours, first) == 0);
    close_log(log);
}

static void an_item_waits_for_every_rank_and_holds_up_no_other(skv_runtime *runtime)
{
    struct log *log = open_log(runtime, false);
    if (job_rank() != 1)
        offer(log, 1, (struct skv__offer){.priority = URGENT});
    offer(log, 2, (struct skv__offer){0});
    await_items(log, 1);
    EQUAL(log->numbers[0], 2);
    meet_other_ranks();
    if (job_rank() == 1) {
        offer(log, 1, (struct skv__offer){0});
        offer(log, 3, (struct skv__offer){.speaks_for_all = true});
    }
    await_items(log, 3);
    EQUAL(log->numbers[1], 1);
    close_log(log);
}

static void an_urgent_item_overtakes(skv_runtime *runtime)
{
    struct log *log = open_log(runtime, job_rank() == 0);
    if (job_rank() == 0) {
        fill_the_way(log);
        for (int number = 2; number <= 20; number++)
            offer(log, number,
                  (struct skv__offer){.weight = SKV__BATCH_WEIGHT,
                                      .priority = number == 20 ? URGENT : 0,
                                      .speaks_for_all = true});
        open_gate(&log->gate);
    }
    await_items(log, 21);
    EQUAL(position_of(log, 20), job_size() > 1 ? 2 : 1);
    for (int number = 1; number < 20; number++)
        CHECK(position_of(log, number - 1) < position_of(log, number));
    close_log(log);
}

static void a_bundle_stays_together_and_does_not_wait_for_ever(skv_runtime *runtime)
{
    struct log *log = open_log(runtime, job_rank() == 0);
    if (job_rank() == 0) {
        fill_the_way(log);
        /* Bundles 2, 0 and 1 in turn; the last lacks an item. */
        for (int number = 2; number < 10; number++)
            offer(log, number,
                  (struct skv__offer){SKV__BATCH_WEIGHT / 2, (uint64_t)number % 3, 3,
                                      .speaks_for_all = true});
        open_gate(&log->gate);
    }
    await_items(log, 10);
    for (int number = 5; number < 10; number++) {
        int position = position_of(log, number);
        EQUAL(log->numbers[position - 1], number - 3);
        EQUAL(log->batches[position - 1], log->batches[position]);
    }
    EQUAL(log->batches[9], 4);
    close_log(log);
}

static void a_rank_that_does_not_offer_is_named(void)
{
    skv_runtime *runtime;
    OK(skv_runtime_create(
        &(skv_runtime_options){.size = sizeof(skv_runtime_options), .timeout_seconds = 2},
        &runtime));
    struct log *log = open_log(runtime, false);
    if (job_rank() != 1)
        offer(log, 7, (struct skv__offer){0});
    while (!log->failure)
        sleep_seconds(0.01);
    FAILS(SKV_ERR_TIMEOUT, skv__error_report(skv__error_retain(log->failure)));
    ERROR_MENTIONS("item 7");
    ERROR_MENTIONS("for rank 1");
    EQUAL(log->count, 0);
    close_log(log);
    (void)skv_runtime_destroy(runtime);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(all_ranks_run_the_same_batches, ALONE | RANKS(3)),
        RUNTIME_TEST(an_item_waits_for_every_rank_and_holds_up_no_other, RANKS(3)),
        RUNTIME_TEST(an_urgent_item_overtakes, ALONE | RANKS(2)),
        RUNTIME_TEST(a_bundle_stays_together_and_does_not_wait_for_ever, ALONE | RANKS(2)),
        TEST(a_rank_that_does_not_offer_is_named, RANKS(3) | ABANDONS_MPI),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
