#include "tests/report/ideal_run.h"

#include "tests/harness.h"

#include <stdlib.h>
#include <string.h>

enum {
    MOST_EVENTS_PER_LAYER = 12,
    NEEDS_PER_EVENT = 2
};

enum text {
    TEXT_NONE,
    TEXT_PUSH,
    TEXT_PULL,
    TEXT_HOLD,
    TEXT_APPLY,
    TEXT_UPDATE,
    TEXT_WAIT_ALL,
    TEXT_COUNT
};

static char *texts[TEXT_COUNT] = {"", "push", "pull", "hold", "apply", "update", "all"};

/* One rank's program as it runs. */
struct trainer {
    const struct workload *workload;
    struct trace *trace;
    int32_t rank;
    double scale; /* from milliseconds to this rank's microseconds */
    double now;
    double call_time; /* which stays behind `now` while tasks compute */
    int32_t last_task;
    int32_t *writers; /* of each layer's weight */
};

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    CHECK(memory);
    return memory;
}

static struct event *add(struct trainer *trainer, enum category category, double duration)
{
    struct trace *trace = trainer->trace;
    struct event *event = &trace->events[trace->event_count];
    *event = (struct event){.submitted = trainer->call_time,
                            .ready = trainer->now,
                            .start = trainer->now,
                            .end = trainer->now + duration,
                            .category = category,
                            .rank = trainer->rank,
                            .track = NONE,
                            .key = NONE,
                            .peer = NONE,
                            .after = NONE,
                            .ended_by = NONE,
                            .receive = NONE,
                            .first_need = NEEDS_PER_EVENT * trace->event_count++};
    return event;
}

static int32_t index_of(const struct trainer *trainer, const struct event *event)
{
    return (int32_t)(event - trainer->trace->events);
}

static void need(struct trainer *trainer, struct event *event, int32_t needed)
{
    if (needed != NONE)
        trainer->trace->needs[event->first_need + event->need_count++] = needed;
}

static void compute(struct trainer *trainer, double ms, int32_t needed)
{
    const bool as_task = trainer->workload->as_tasks;
    struct event *event =
        add(trainer, as_task ? CATEGORY_TASK : CATEGORY_WAIT, as_task ? ms * trainer->scale : 0);
    need(trainer, event, needed);
    need(trainer, event, trainer->last_task);
    trainer->now += ms * trainer->scale;
    if (as_task)
        trainer->last_task = index_of(trainer, event);
    else
        trainer->call_time = trainer->now;
}

static void operate(struct trainer *trainer, enum text kind, int layer, bool has_output)
{
    const struct workload *workload = trainer->workload;
    struct event *event = add(trainer, CATEGORY_OPERATION, 0);
    event->kind = kind;
    event->key = layer;
    event->slices = workload->slices;
    event->priority = strcmp(workload->schedule, "priority") == 0 ? -layer : 0;
    event->bytes = kind == TEXT_PUSH || kind == TEXT_HOLD ? workload->bytes : 0;
    event->out_bytes = has_output ? workload->bytes : 0;
    need(trainer, event, trainer->last_task);
    if (has_output)
        trainer->writers[layer] = index_of(trainer, event);
    if (kind != TEXT_PUSH && kind != TEXT_APPLY)
        return;

    /* The caller's code stands still meanwhile, as on a shared core. */
    struct event *job = add(trainer, CATEGORY_JOB, 1000 * workload->update);
    job->kind = TEXT_UPDATE;
    job->key = layer;
    job->bytes = workload->style == STYLE_ROWS ? 0 : workload->bytes / workload->slices;
    if (workload->workers == 1 && !workload->as_tasks)
        trainer->now = trainer->call_time = job->end;
}

static void run_step(struct trainer *trainer)
{
    const struct workload *workload = trainer->workload;
    for (int i = 0; i < workload->layers; i++) {
        if (workload->style == STYLE_ROWS)
            operate(trainer, TEXT_PULL, i, true);
        compute(trainer, workload->forward, trainer->writers[i]);
    }
    for (int i = workload->layers - 1; i >= 0; i--) {
        compute(trainer, workload->backward, NONE);
        operate(trainer, workload->style == STYLE_COMMIT ? TEXT_HOLD : TEXT_PUSH, i,
                workload->style == STYLE_PUSHPULL);
    }
    for (int i = 0; workload->style == STYLE_COMMIT && i < workload->layers; i++)
        operate(trainer, TEXT_APPLY, i, true);
    if (workload->waits_for_all) {
        struct event *wait = add(trainer, CATEGORY_WAIT, 0);
        wait->kind = TEXT_WAIT_ALL;
        wait->ready = wait->start = trainer->call_time;
        trainer->call_time = trainer->now;
    }
}

/* One message, of a key that no step uses, shows the latency. */
static void send_message(struct trainer *trainer)
{
    struct event *send = add(trainer, CATEGORY_SEND, 0);
    send->key = trainer->workload->layers;
    trainer->now += 1000 * trainer->workload->latency;
    send->receive = index_of(trainer, add(trainer, CATEGORY_RECEIVE, 0));
    trainer->call_time = trainer->now;
}

static void run_rank_of(struct ideal_run *run, const struct workload *workload, int32_t rank)
{
    const double slowdown = rank == workload->ranks - 1 ? workload->slowdown : 1;
    struct trainer trainer = {workload, &run->trace, rank, 1000 * slowdown, .last_task = NONE};
    trainer.writers = allocate((size_t)workload->layers, sizeof *trainer.writers);
    for (int i = 0; i < workload->layers; i++)
        trainer.writers[i] = NONE;
    if (workload->ranks > 1)
        send_message(&trainer);

    struct step_list *steps = &run->findings.steps.of_rank[rank];
    *steps = (struct step_list){.items = allocate((size_t)workload->steps, sizeof *steps->items),
                                .count = workload->steps};
    for (int i = 0; i < workload->steps; i++) {
        steps->items[i].start = trainer.now;
        run_step(&trainer);
        steps->items[i].end = trainer.now;
    }
    run->findings.ranks[rank].compute = trainer.now / workload->steps;
    run->trace.ranks[rank] = (struct rank){.is_present = true,
                                           .host = "",
                                           .schedule = workload->schedule,
                                           .workers = workload->workers};
    free(trainer.writers);
}

struct ideal_run *ideal_run_create(const struct workload *workload)
{
    const size_t ranks = (size_t)workload->ranks;
    const size_t keys = (size_t)workload->layers + 1;
    const size_t events = ranks * (size_t)workload->steps * keys * MOST_EVENTS_PER_LAYER;
    struct ideal_run *run = allocate(1, sizeof *run);
    run->trace = (struct trace){.ranks = allocate(ranks, sizeof(struct rank)),
                                .rank_count = workload->ranks,
                                .events = allocate(events, sizeof(struct event)),
                                .needs = allocate(NEEDS_PER_EVENT * events, sizeof(int32_t)),
                                .texts = texts,
                                .text_count = TEXT_COUNT,
                                .keys = allocate(keys, sizeof(struct key)),
                                .key_count = (int32_t)keys};
    for (size_t i = 0; i < keys; i++)
        run->trace.keys[i].store = workload->store;
    run->findings = (struct findings){.trace = &run->trace,
                                      .steps.of_rank = allocate(ranks, sizeof(struct step_list)),
                                      .ranks = allocate(ranks, sizeof(struct rank_cost)),
                                      .link_mbit = 1000};
    for (int32_t rank = 0; rank < workload->ranks; rank++)
        run_rank_of(run, workload, rank);
    return run;
}

void ideal_run_free(struct ideal_run *run)
{
    for (int32_t rank = 0; rank < run->trace.rank_count; rank++)
        free(run->findings.steps.of_rank[rank].items);
    free(run->findings.steps.of_rank);
    free(run->findings.ranks);
    free(run->trace.ranks);
    free(run->trace.events);
    free(run->trace.needs);
    free(run->trace.keys);
    free(run);
}
