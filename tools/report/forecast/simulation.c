/* Runs a few typical steps on two ranks, the slowest and one that stands for all the others, so the
 * cost does not depend on the rank count.
 *
 * Each has its caller's threads, its workers and its outgoing link. Workers take tasks and jobs by
 * priority and finish what they begin. A link sends the most urgent piece, but nothing overtakes
 * the transport's window. With one worker, jobs take their time from the caller's code.
 *
 * A trace does not show the transport's own CPU time. Where it shares a core with the computation,
 * it stays in the computation as it was measured. All links have one rate. Computation that varies
 * from step to step costs a large job more than it does here. */
#include "tools/report/forecast/simulation.h"

#include <math.h>
#include <stdlib.h>

/* As in runtime/transport/window.c. */
#define LEAST_WINDOW_BYTES (256.0 * 1024)
#define LEAST_WINDOW_TIME 4000.0

/* Exchanges start only while the caller is blocked, and it goes on only when none is running. */
static void keep_serial(struct simulation *sim, struct host *host)
{
    while (host->running_exchanges == 0 && host->held_code.count > 0)
        begin_code(sim, agenda_take(&host->held_code).instance);
    while (host->running_code == 0 && host->parked.count > 0)
        begin_exchange(sim, agenda_take(&host->parked).instance);
}

static void employ_workers(struct simulation *sim, struct host *host)
{
    for (; host->idle_workers > 0 && host->ready.count > 0; host->idle_workers--) {
        const struct errand errand = agenda_take(&host->ready);
        if (shares_core(sim->model) && node_of(sim, errand.instance)->kind != NODE_TASK)
            host->stolen += errand.time;
        const double end = sim->now + errand.time;
        add_errand(sim, &sim->timers, fmax(end, errand.not_before), errand);
        add_errand(sim, &sim->timers, end,
                   (struct errand){.instance = errand.instance, .stage = STAGE_WORKER_FREED});
    }
}

/* Hands over what fits in the window. */
static void fill_window(struct simulation *sim, struct host *host)
{
    while (host->link.count > 0) {
        struct errand *first = &host->link.entries[0].errand;
        const double room = fmax(sim->window - host->backlog, 0);
        /* A rest too small to move the clock would never leave. */
        if (sim->now + (first->time - room) > sim->now) {
            first->time -= room;
            host->backlog += room;
            return;
        }
        host->backlog += first->time;
        const struct errand errand = agenda_take(&host->link);
        const double latency = sim->traffic[index_of(sim, errand.instance)].latency;
        add_errand(sim, &sim->timers, fmax(sim->now + host->backlog, errand.not_before) + latency,
                   errand);
        if (errand.stage == STAGE_REQUEST && --sim->instances[errand.instance].unsent == 0)
            release_dependents(sim, errand.instance, true);
    }
}

static void advance(struct simulation *sim, double time)
{
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct host *host = &sim->hosts[side];
        if (host->link.count == 0) {
            host->backlog = fmax(host->backlog - (time - sim->now), 0);
            continue;
        }
        struct errand *first = &host->link.entries[0].errand;
        first->time = sim->now + first->time > time ? first->time - (time - sim->now) : 0;
    }
    sim->now = time;
}

/* Does what is due now or moves the clock. False at the end. */
static bool take_turn(struct simulation *sim)
{
    if (sim->unblocked.count > 0) {
        begin_node(sim, agenda_take(&sim->unblocked));
        return true;
    }
    if (sim->timers.count > 0 && sim->timers.entries[0].due <= sim->now) {
        end_stage(sim, agenda_take(&sim->timers));
        return true;
    }
    double next = INFINITY;
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        struct host *host = &sim->hosts[side];
        keep_serial(sim, host);
        employ_workers(sim, host);
        fill_window(sim, host);
        if (host->link.count > 0)
            next = fmin(next, sim->now + host->link.entries[0].errand.time);
    }
    if (sim->unblocked.count > 0)
        return true;
    if (sim->timers.count > 0)
        next = fmin(next, sim->timers.entries[0].due);
    if (!isfinite(next))
        return false;
    advance(sim, next);
    return true;
}

static int32_t steps_for(const struct step_model *model)
{
    return model->node_count <= MOST_NODES_FOR_MANY_STEPS ? MANY_STEPS : FEW_STEPS;
}

static void run(struct simulation *sim)
{
    const struct step_model *model = sim->model;
    for (int32_t i = 0; i < model->edge_count; i++)
        for (int32_t step = model->edges[i].lag; step < sim->steps; step++)
            for (enum side side = 0; side < SIDE_COUNT; side++)
                sim->instances[(step * model->node_count + model->edges[i].to) * SIDE_COUNT + side]
                    .unmet++;
    for (int32_t i = 0; i < sim->steps * model->node_count * SIDE_COUNT; i++)
        if (sim->instances[i].unmet == 0)
            add_errand(sim, &sim->unblocked, 0, (struct errand){.instance = i});
    for (enum side side = 0; side < SIDE_COUNT; side++)
        sim->hosts[side].idle_workers = model->workers;
    while (!sim->lacks_memory && take_turn(sim))
        ;
}

skv_status simulate(const struct step_model *model, int32_t pivot, struct setting setting,
                    double *step)
{
    struct simulation sim = {
        .model = model,
        .window = fmax(LEAST_WINDOW_BYTES * setting.byte_time, LEAST_WINDOW_TIME),
        .steps = steps_for(model),
        .pivot = pivot == NONE ? 0 : pivot,
    };
    const size_t instances = (size_t)model->node_count * (size_t)sim.steps * SIDE_COUNT;
    sim.traffic = calloc((size_t)model->node_count, sizeof *sim.traffic);
    sim.instances = instances > INT32_MAX ? NULL : calloc(instances, sizeof *sim.instances);
    double link_total = 0;
    skv_status status = sim.traffic && sim.instances
                            ? plan_traffic(model, setting, sim.traffic, &link_total)
                            : forecast_out_of_memory();
    if (status == SKV_OK) {
        run(&sim);
        const int32_t first = sim.steps / 3;
        const int32_t last = sim.steps - 2;
        *step = fmax((sim.pivot_ends[last] - sim.pivot_ends[first]) / (last - first), link_total);
        status = sim.lacks_memory ? forecast_out_of_memory() : SKV_OK;
    }
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        agenda_free(&sim.hosts[side].link);
        agenda_free(&sim.hosts[side].ready);
        agenda_free(&sim.hosts[side].parked);
        agenda_free(&sim.hosts[side].held_code);
    }
    agenda_free(&sim.timers);
    agenda_free(&sim.unblocked);
    free(sim.traffic);
    free(sim.instances);
    return status;
}

double simulation_cost(const struct step_model *model)
{
    double pieces = MOST_EXTRA_PIECES;
    for (int32_t i = 0; i < model->node_count; i++)
        pieces += model->nodes[i].kind == NODE_EXCHANGE;
    return SIDE_COUNT * steps_for(model) * (model->node_count + STAGE_WORKER_FREED * pieces);
}
