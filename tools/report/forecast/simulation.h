/* Between simulation.c, which keeps the clock, the workers and the links, and stages.c. */
#ifndef TOOLS_REPORT_FORECAST_SIMULATION_H
#define TOOLS_REPORT_FORECAST_SIMULATION_H

#include "tools/report/forecast/agenda.h"
#include "tools/report/forecast/model.h"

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

static inline int32_t index_of(const struct simulation *sim, int32_t instance)
{
    return instance / SIDE_COUNT % sim->model->node_count;
}

static inline const struct node *node_of(const struct simulation *sim, int32_t instance)
{
    return &sim->model->nodes[index_of(sim, instance)];
}

static inline struct host *host_of(struct simulation *sim, int32_t instance)
{
    return &sim->hosts[instance % SIDE_COUNT];
}

static inline void add_errand(struct simulation *sim, struct agenda *agenda, double due,
                              struct errand errand)
{
    sim->lacks_memory |= !agenda_add(agenda, due, errand);
}

/* For one whose edges are all met. The serial schedule holds it back for one of the next two. */
void begin_node(struct simulation *sim, struct errand errand);
void begin_code(struct simulation *sim, int32_t instance);
void begin_exchange(struct simulation *sim, int32_t instance);

/* For an errand whose timer is due. */
void end_stage(struct simulation *sim, struct errand errand);

void release_dependents(struct simulation *sim, int32_t instance, bool once_sent);

#endif
