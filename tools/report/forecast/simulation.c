/* Runs a few typical steps on two ranks, the slowest and one that stands for all the others, so the
 * cost does not depend on the rank count.
 *
 * Each has its caller's threads, its workers and its outgoing link. Workers take tasks and jobs by
 * priority and finish what they begin. A link sends the most urgent piece, but nothing overtakes
 * the transport's window. A piece goes to the other side as a request, is served there once that
 * side has made the same call, and comes back as a reply. With one worker, jobs take their time
 * from the caller's code.
 *
 * A trace does not show the transport's own CPU time. Where it shares a core with the computation,
 * it stays in the computation as it was measured. Computation that varies from step to step costs a
 * large job more than it does here. */
#include "tools/report/forecast/agenda.h"
#include "tools/report/forecast/model.h"

#include <math.h>
#include <stdlib.h>

/* As in runtime/transport/window.c. */
#define LEAST_WINDOW_BYTES (256.0 * 1024)
#define LEAST_WINDOW_TIME 4000.0

/* The first step starts with idle links, and the last has no successor to compete with. */
enum {
    MANY_STEPS = 9,
    FEW_STEPS = 4,
    MOST_NODES_FOR_MANY_STEPS = 1000
};

enum stage {
    STAGE_NODE, /* all of one that is no exchange */
    STAGE_REQUEST,
    STAGE_SERVING,
    STAGE_REPLY,
    STAGE_WORKER_FREED
};

/* A node of one step on one side. Its number is (step * nodes + node) * SIDE_COUNT + side. */
struct instance {
    int32_t unmet;       /* edges */
    int16_t pieces_left; /* to come back or, in a round, to be served here */
    int16_t unsent;
    int16_t early; /* requests of the other side that came before this one began */
    bool has_begun;
    double floors[STAGE_WORKER_FREED]; /* until when the key's busiest owner is busy */
    double stolen_before;
};

struct host {
    struct agenda link;
    double backlog; /* the time of what was handed over and has not left */
    struct agenda ready;
    int32_t idle_workers;
    double stolen; /* from the caller's code, so far */
    /* For the serial schedule. */
    int32_t running_code;
    int32_t running_exchanges;
    struct agenda parked;
    struct agenda held_code;
};

struct simulation {
    const struct step_model *model;
    struct traffic *traffic;
    struct instance *instances;
    struct host hosts[SIDE_COUNT];
    struct agenda timers;
    struct agenda unblocked;
    double now;
    double window;
    int32_t steps;
    int32_t pivot;
    double pivot_ends[MANY_STEPS];
    bool lacks_memory;
};

static int32_t index_of(const struct simulation *sim, int32_t instance)
{
    return instance / SIDE_COUNT % sim->model->node_count;
}

static const struct node *node_of(const struct simulation *sim, int32_t instance)
{
    return &sim->model->nodes[index_of(sim, instance)];
}

static struct host *host_of(struct simulation *sim, int32_t instance)
{
    return &sim->hosts[instance % SIDE_COUNT];
}

static int32_t counterpart(int32_t instance)
{
    return instance ^ 1;
}

static void add(struct simulation *sim, struct agenda *agenda, double due, struct errand errand)
{
    sim->lacks_memory |= !agenda_add(agenda, due, errand);
}

static void queue(struct simulation *sim, struct agenda *agenda, struct errand errand)
{
    add(sim, agenda, -(double)node_of(sim, errand.instance)->priority, errand);
}

/* ---- Nodes ---- */

static void release(struct simulation *sim, int32_t instance, bool once_sent)
{
    const struct step_model *model = sim->model;
    const struct node *node = node_of(sim, instance);
    const int32_t step = instance / SIDE_COUNT / model->node_count;
    for (int32_t i = 0; i < node->edge_count; i++) {
        const struct edge *edge = &model->edges[node->first_edge + i];
        if (edge->once_sent != once_sent || step + edge->lag >= sim->steps)
            continue;
        const int32_t target =
            instance + (edge->lag * model->node_count + edge->to - edge->from) * SIDE_COUNT;
        if (--sim->instances[target].unmet == 0)
            add(sim, &sim->unblocked, 0, (struct errand){.instance = target});
    }
}

static void end_node(struct simulation *sim, int32_t instance)
{
    if (index_of(sim, instance) == sim->pivot && instance % SIDE_COUNT == SIDE_SLOW)
        sim->pivot_ends[instance / SIDE_COUNT / sim->model->node_count] = sim->now;
    release(sim, instance, false);
}

static void begin_code(struct simulation *sim, int32_t instance)
{
    struct host *host = host_of(sim, instance);
    host->running_code++;
    sim->instances[instance].stolen_before = host->stolen;
    add(sim, &sim->timers, sim->now + node_of(sim, instance)->time[instance % SIDE_COUNT],
        (struct errand){.instance = instance});
}

static void end_code(struct simulation *sim, int32_t instance)
{
    struct host *host = host_of(sim, instance);
    struct instance *state = &sim->instances[instance];
    const double owed = host->stolen - state->stolen_before;
    state->stolen_before = host->stolen;
    if (owed > 0) {
        add(sim, &sim->timers, sim->now + owed, (struct errand){.instance = instance});
        return;
    }
    host->running_code--;
    end_node(sim, instance);
}

/* ---- Exchanges. An errand's instance is the one on whose side it is done. ---- */

/* When a piece that joins the busiest owner's queue now gets through. */
static double join_floor(struct simulation *sim, int32_t instance, enum stage stage, double time)
{
    double *floor = &sim->instances[instance].floors[stage];
    return *floor = fmax(*floor, sim->now) + time;
}

static void begin_stage(struct simulation *sim, int32_t instance, enum stage stage)
{
    const struct traffic *traffic = &sim->traffic[index_of(sim, instance)];
    struct host *host = host_of(sim, instance);
    const double times[] = {0, traffic->request, traffic->serving, traffic->reply};
    const double least[] = {0, traffic->least_request, traffic->least_serving,
                            traffic->least_reply};
    const struct errand errand = {.time = times[stage],
                                  .not_before = join_floor(sim, instance, stage, least[stage]),
                                  .instance = instance,
                                  .stage = stage};
    if (stage != STAGE_SERVING)
        queue(sim, &host->link, errand);
    else if (errand.time > 0)
        queue(sim, &host->ready, errand);
    else
        add(sim, &sim->timers, sim->now, errand);
}

static void begin_exchange(struct simulation *sim, int32_t instance)
{
    struct instance *state = &sim->instances[instance];
    const int32_t pieces = sim->traffic[index_of(sim, instance)].pieces;
    host_of(sim, instance)->running_exchanges++;
    state->has_begun = true;
    state->unsent = (int16_t)pieces;
    state->pieces_left = (int16_t)(node_of(sim, instance)->exchange.is_round ? 2 * pieces : pieces);
    for (int32_t i = 0; i < pieces; i++)
        begin_stage(sim, instance, STAGE_REQUEST);
    for (; state->early > 0; state->early--)
        begin_stage(sim, instance, STAGE_SERVING);
}

static void end_piece(struct simulation *sim, int32_t instance)
{
    if (--sim->instances[instance].pieces_left > 0)
        return;
    host_of(sim, instance)->running_exchanges--;
    end_node(sim, instance);
}

static void end_stage(struct simulation *sim, struct errand errand)
{
    const int32_t instance = errand.instance;
    const int32_t other = counterpart(instance);
    const struct node *node = node_of(sim, instance);
    switch ((enum stage)errand.stage) {
    case STAGE_NODE:
        (node->kind == NODE_CODE ? end_code : end_node)(sim, instance);
        break;
    case STAGE_REQUEST:
        if (node->exchange.is_round && !sim->instances[other].has_begun)
            sim->instances[other].early++;
        else
            begin_stage(sim, other, STAGE_SERVING);
        break;
    case STAGE_SERVING:
        begin_stage(sim, instance, STAGE_REPLY);
        if (node->exchange.is_round)
            end_piece(sim, instance);
        break;
    case STAGE_REPLY:
        end_piece(sim, other);
        break;
    case STAGE_WORKER_FREED:
        host_of(sim, instance)->idle_workers++;
        break;
    }
}

static void begin_node(struct simulation *sim, struct errand errand)
{
    const struct node *node = node_of(sim, errand.instance);
    struct host *host = host_of(sim, errand.instance);
    const bool is_serial = sim->model->is_serial;
    errand.time = node->time[errand.instance % SIDE_COUNT];
    if (node->kind == NODE_EXCHANGE && is_serial)
        add(sim, &host->parked, 0, errand);
    else if (node->kind == NODE_EXCHANGE)
        begin_exchange(sim, errand.instance);
    else if (node->kind == NODE_CODE && is_serial)
        add(sim, &host->held_code, 0, errand);
    else if (node->kind == NODE_CODE)
        begin_code(sim, errand.instance);
    else if (errand.time > 0)
        queue(sim, &host->ready, errand);
    else
        end_node(sim, errand.instance);
}

/* ---- Hosts ---- */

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
        add(sim, &sim->timers, fmax(end, errand.not_before), errand);
        add(sim, &sim->timers, end,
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
        add(sim, &sim->timers, fmax(sim->now + host->backlog, errand.not_before) + latency, errand);
        if (errand.stage == STAGE_REQUEST && --sim->instances[errand.instance].unsent == 0)
            release(sim, errand.instance, true);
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
            add(sim, &sim->unblocked, 0, (struct errand){.instance = i});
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
