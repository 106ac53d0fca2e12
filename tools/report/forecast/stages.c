/* What a simulated node does next. Each piece of an exchange goes to the other side as a request,
 * is served there (in a round, once that side has made the same call), and comes back as a reply.
 */
#include "tools/report/forecast/simulation.h"

#include <math.h>

static int32_t counterpart(int32_t instance)
{
    return instance ^ 1;
}

static void queue(struct simulation *sim, struct agenda *agenda, struct errand errand)
{
    add_errand(sim, agenda, -(double)node_of(sim, errand.instance)->priority, errand);
}

/* ---- Nodes ---- */

void release_dependents(struct simulation *sim, int32_t instance, bool once_sent)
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
            add_errand(sim, &sim->unblocked, 0, (struct errand){.instance = target});
    }
}

static void end_node(struct simulation *sim, int32_t instance)
{
    if (index_of(sim, instance) == sim->pivot && instance % SIDE_COUNT == SIDE_SLOW)
        sim->pivot_ends[instance / SIDE_COUNT / sim->model->node_count] = sim->now;
    release_dependents(sim, instance, false);
}

void begin_code(struct simulation *sim, int32_t instance)
{
    struct host *host = host_of(sim, instance);
    host->running_code++;
    sim->instances[instance].stolen_before = host->stolen;
    add_errand(sim, &sim->timers, sim->now + node_of(sim, instance)->time[instance % SIDE_COUNT],
               (struct errand){.instance = instance});
}

static void end_code(struct simulation *sim, int32_t instance)
{
    struct host *host = host_of(sim, instance);
    struct instance *state = &sim->instances[instance];
    const double owed = host->stolen - state->stolen_before;
    state->stolen_before = host->stolen;
    if (owed > 0) {
        add_errand(sim, &sim->timers, sim->now + owed, (struct errand){.instance = instance});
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
        add_errand(sim, &sim->timers, sim->now, errand);
}

void begin_exchange(struct simulation *sim, int32_t instance)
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

void end_stage(struct simulation *sim, struct errand errand)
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

void begin_node(struct simulation *sim, struct errand errand)
{
    const struct node *node = node_of(sim, errand.instance);
    struct host *host = host_of(sim, errand.instance);
    const bool is_serial = sim->model->is_serial;
    errand.time = node->time[errand.instance % SIDE_COUNT];
    if (node->kind == NODE_EXCHANGE && is_serial)
        add_errand(sim, &host->parked, 0, errand);
    else if (node->kind == NODE_EXCHANGE)
        begin_exchange(sim, errand.instance);
    else if (node->kind == NODE_CODE && is_serial)
        add_errand(sim, &host->held_code, 0, errand);
    else if (node->kind == NODE_CODE)
        begin_code(sim, errand.instance);
    else if (errand.time > 0)
        queue(sim, &host->ready, errand);
    else
        end_node(sim, errand.instance);
}
