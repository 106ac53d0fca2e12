/* A trainer in which faults can be planted, for the report to find. It sleeps in place of
 * computing, so its steps are cheap and steady on a busy machine. Run it with STARKV_TRACE=FILE. */
#include "examples/common/job.h"
#include "examples/common/options.h"
#include "examples/common/timing.h"
#include "examples/common/try.h"

#include <stdio.h>

#define PROGRAM "planted"
#define HOSTILE_KEY "</script>\"\\"

enum {
    MOST_LAYERS = 256
};

struct settings {
    const char *store;
    int64_t layers;
    int64_t bytes;
    int64_t steps;
    int64_t workers;
    int64_t slow_rank;
    double slowdown;
    double compute_ms;
    double update_ms;
    bool reversed;
    bool tasks;
    bool no_marks;
    bool commit;
    bool wait_all;
    bool hostile_key;
};

struct layer {
    char key[32];
    skv_tensor *weight;
    skv_tensor *gradient;
};

struct trainer {
    struct settings settings;
    struct job job;
    struct layer layers[MOST_LAYERS];
    skv_tensor *activation; /* puts the tasks in order */
    double forward_ms;      /* of one layer; backward takes twice as long */
};

struct work {
    const struct trainer *trainer;
    double duration_ms;
    bool begins_step;
};

static void mark_step(const struct trainer *trainer)
{
    if (!trainer->settings.no_marks)
        skv_trace_step(trainer->job.runtime, NULL);
}

static skv_status do_work(void *const *data, void *argument)
{
    (void)data;
    const struct work *work = argument;
    if (work->begins_step)
        mark_step(work->trainer);
    sleep_ms(work->duration_ms);
    return SKV_OK;
}

/* Does the work as a task or on this thread, once `use` allows. */
static skv_status compute(const struct trainer *trainer, const char *name, skv_use use,
                          struct work work)
{
    if (trainer->settings.tasks) {
        const skv_use uses[] = {use, {trainer->activation, SKV_READ_WRITE}};
        return skv_submit(trainer->job.runtime, &(skv_task){.size = sizeof(skv_task),
                                                            .name = name,
                                                            .function = do_work,
                                                            .argument = &work,
                                                            .argument_size = sizeof work,
                                                            .uses = uses,
                                                            .use_count = 2});
    }
    TRY(use.access == SKV_READ ? skv_wait_read(use.tensor) : skv_wait_write(use.tensor));
    const skv_span span = skv_span_begin(trainer->job.runtime, name);
    TRY(do_work(NULL, &work));
    skv_span_end(span);
    return SKV_OK;
}

static skv_status train_step(const struct trainer *trainer)
{
    const struct settings *settings = &trainer->settings;
    skv_store *store = trainer->job.store;
    char name[32];
    for (int i = 0; i < settings->layers; i++) {
        snprintf(name, sizeof name, "forward %d", i);
        TRY(compute(trainer, name, (skv_use){trainer->layers[i].weight, SKV_READ},
                    (struct work){trainer, trainer->forward_ms, i == 0}));
    }
    if (settings->commit)
        TRY(skv_step_begin(store));
    for (int i = (int)settings->layers - 1; i >= 0; i--) {
        const struct layer *layer = &trainer->layers[i];
        snprintf(name, sizeof name, "backward %d", i);
        TRY(compute(trainer, name, (skv_use){layer->gradient, SKV_WRITE},
                    (struct work){trainer, 2 * trainer->forward_ms, false}));
        TRY(skv_pushpull(store, skv_key_str(layer->key), layer->gradient, layer->weight,
                         settings->reversed ? i : -i));
    }
    if (settings->commit)
        TRY(skv_step_commit(store, NULL));
    if (settings->wait_all)
        return skv_wait_all(trainer->job.runtime);
    /* As a trainer reads its loss. */
    return settings->tasks ? skv_wait_read(trainer->activation) : SKV_OK;
}

static skv_status update_slowly(const skv_update *update, void *user)
{
    const struct settings *settings = user;
    const double share = (double)update->count * sizeof(float) / (double)settings->bytes;
    sleep_ms(settings->update_ms * share);
    return SKV_OK;
}

static skv_status create_model(struct trainer *trainer)
{
    struct settings *settings = &trainer->settings;
    const struct job *job = &trainer->job;
    trainer->forward_ms = settings->compute_ms / 3 / (double)settings->layers;
    if (job->rank == settings->slow_rank)
        trainer->forward_ms *= settings->slowdown;
    if (settings->update_ms > 0)
        TRY(skv_store_set_updater(job->store, update_slowly, settings));

    const int64_t elements = settings->bytes / (int64_t)sizeof(float);
    TRY(skv_tensor_create(job->runtime, SKV_FLOAT32, 0, NULL, &trainer->activation));
    for (int i = 0; i < settings->layers; i++) {
        struct layer *layer = &trainer->layers[i];
        if (i == 0 && settings->hostile_key)
            snprintf(layer->key, sizeof layer->key, "%s", HOSTILE_KEY);
        else
            snprintf(layer->key, sizeof layer->key, "layer%d", i);
        TRY(skv_tensor_create(job->runtime, SKV_FLOAT32, 1, &elements, &layer->weight));
        TRY(skv_tensor_create(job->runtime, SKV_FLOAT32, 1, &elements, &layer->gradient));
        TRY(skv_broadcast(job->store, skv_key_str(layer->key), layer->weight, NULL, 0, -i));
    }
    return skv_barrier(job->store);
}

static skv_status train(struct trainer *trainer)
{
    struct job *job = &trainer->job;
    const skv_runtime_options options = {.size = sizeof options,
                                         .workers = (int)trainer->settings.workers};
    TRY(skv_runtime_create(&options, &job->runtime));
    TRY(skv_store_create(job->runtime, trainer->settings.store, NULL, &job->store));
    job->rank = skv_store_rank(job->store);
    job->ranks = skv_store_size(job->store);
    TRY(create_model(trainer));

    const double start = wall_ms();
    for (int64_t step = 0; step < trainer->settings.steps; step++)
        TRY(train_step(trainer));
    TRY(skv_wait_all(job->runtime));
    if (job->rank == 0)
        printf("step_ms=%.2f\n", (wall_ms() - start) / (double)trainer->settings.steps);
    return SKV_OK;
}

static void parse(int argc, char **argv, struct settings *settings)
{
    *settings = (struct settings){.store = "dist_sync",
                                  .layers = 6,
                                  .bytes = 65536,
                                  .steps = 10,
                                  .workers = 2,
                                  .slow_rank = -1,
                                  .slowdown = 2,
                                  .compute_ms = 60};
    const struct option_spec specs[] = {
        {"store", "TYPE", "the store's type", .text = &settings->store},
        {"layers", "N", "layers, with the keys layer0 and so on", .integer = &settings->layers,
         .min = 1, .max = MOST_LAYERS},
        {"bytes", "N", "size of each layer", .integer = &settings->bytes, .min = 4, .max = 1e9},
        {"compute-ms", "MS", "a step's computing, a third of it forward",
         .number = &settings->compute_ms, .max = 1e5},
        {"steps", "N", "training steps", .integer = &settings->steps, .min = 1, .max = 1e9},
        {"workers", "N", "workers of each rank", .integer = &settings->workers, .min = 1, .max = 4},
        {"slow-rank", "RANK", "a rank that computes longer", .integer = &settings->slow_rank,
         .max = 1e6},
        {"slowdown", "FACTOR", "how much longer", .number = &settings->slowdown, .max = 1e3},
        {"update-ms", "MS", "time to update one whole layer", .number = &settings->update_ms,
         .max = 1e5},
        {"reversed", NULL, "give the last layer the highest priority", .flag = &settings->reversed},
        {"tasks", NULL, "compute in tasks, not on the caller's thread", .flag = &settings->tasks},
        {"no-marks", NULL, "do not mark the steps", .flag = &settings->no_marks},
        {"commit", NULL, "push inside a step, and commit it", .flag = &settings->commit},
        {"wait-all", NULL, "wait for everything after each step", .flag = &settings->wait_all},
        {"hostile-key", NULL, "name the first layer " HOSTILE_KEY, .flag = &settings->hostile_key},
        {0}};
    options_parse(PROGRAM, "Trains nothing, with the faults that you ask for.", specs, argc, argv);
}

int main(int argc, char **argv)
{
    static struct trainer trainer = {.job = {.program = PROGRAM}};
    parse(argc, argv, &trainer.settings);
    return job_finish(&trainer.job, train(&trainer));
}
