/* The time below which no schedule brings a step.
 *
 * Steps are timed at a pivot, a piece of computation that the exchanges follow and that follows
 * them a step later. Exchange k cannot start until r(k) after the pivot, and leaves at least f(k)
 * of computation before the next pivot. So for each k a step takes at least r(k) + f(k) + the time
 * on the link of all exchanges j with r(j) >= r(k) and f(j) >= f(k). It also takes at least its
 * computation, and the time of all its bytes.
 *
 * A link carries 2(N-1)/N of a key in each direction. A rank that is slower than the others could
 * send its requests first and its replies later, so only half of that counts against its times.
 * Latency, updates and uneven owners are left out. Computation counts as it was measured, so where
 * the transport shares its core the bound includes the time that it took. The model has
 * medians, without the delays that strike now and then, so the mean computation is a limit too. */
#include "tools/report/forecast/model.h"

#include <math.h>
#include <stdlib.h>

/* Nodes and edges visited in the search for the pivot. */
#define SEARCH_BUDGET 4e6

/* An exchange between two pivots. */
struct window {
    double head; /* r */
    double tail; /* f */
    double bytes;
    int32_t tail_order; /* from 1, for the longest */
};

/* By position: 0 is the pivot, and node_count the next. Minus infinity where no path leads. */
struct paths {
    double *heads;
    double *tails;
};

static double compute_time(const struct node *node, enum side side)
{
    return node->kind == NODE_CODE || node->kind == NODE_TASK ? node->time[side] : 0;
}

static double link_bytes(const struct node *node, enum side side)
{
    const struct exchange *exchange = &node->exchange;
    if (node->kind != NODE_EXCHANGE || !exchange->travels)
        return 0;
    return side == SIDE_FAST ? exchange->request_bytes + exchange->reply_bytes
                             : fmax(exchange->request_bytes, exchange->reply_bytes);
}

static const struct node *node_at(const struct step_model *model, int32_t pivot, int32_t position)
{
    return &model->nodes[((int64_t)pivot + position) % model->node_count];
}

/* NONE beyond the next pivot, and where a copy of the input would end the wait. */
static int32_t target_of(const struct step_model *model, const struct edge *edge, int32_t position)
{
    const int64_t target =
        (int64_t)position + edge->to - edge->from + (int64_t)edge->lag * model->node_count;
    return target > model->node_count || edge->once_sent ? NONE : (int32_t)target;
}

static void find_paths(const struct step_model *model, int32_t pivot, enum side side,
                       struct paths paths)
{
    const int32_t count = model->node_count;
    for (int32_t i = 0; i <= count; i++)
        paths.heads[i] = paths.tails[i] = -INFINITY;
    paths.heads[0] = paths.tails[count] = 0;
    for (int32_t i = 0; i < count; i++) {
        const struct node *node = node_at(model, pivot, i);
        const double end = paths.heads[i] + compute_time(node, side);
        for (int32_t e = 0; e < node->edge_count; e++) {
            const int32_t target = target_of(model, &model->edges[node->first_edge + e], i);
            if (target != NONE && end > paths.heads[target])
                paths.heads[target] = end;
        }
    }
    for (int32_t i = count - 1; i >= 0; i--) {
        const struct node *node = node_at(model, pivot, i);
        for (int32_t e = 0; e < node->edge_count; e++) {
            const int32_t target = target_of(model, &model->edges[node->first_edge + e], i);
            if (target != NONE && paths.tails[target] > paths.tails[i])
                paths.tails[i] = paths.tails[target];
        }
        paths.tails[i] += compute_time(node, side);
    }
}

static bool is_between(struct paths paths, int32_t position)
{
    return paths.heads[position] >= 0 && paths.tails[position] >= 0;
}

/* The node with the most bytes between it and its next self; of equals, with the longest path. */
static int32_t choose_pivot(const struct step_model *model, struct paths paths)
{
    int32_t candidates = 0;
    for (int32_t i = 0; i < model->node_count; i++)
        candidates += compute_time(&model->nodes[i], SIDE_SLOW) > 0;
    const double size = (double)model->node_count + model->edge_count;
    const int32_t stride = (int32_t)fmax(fmin(candidates * size / SEARCH_BUDGET, candidates), 1);
    int32_t best = NONE;
    double most_bytes = -1;
    double longest = -INFINITY;
    for (int32_t pivot = 0, seen = 0; pivot < model->node_count; pivot++) {
        if (!(compute_time(&model->nodes[pivot], SIDE_SLOW) > 0) || seen++ % stride != 0)
            continue;
        find_paths(model, pivot, SIDE_SLOW, paths);
        double bytes = 0;
        for (int32_t i = 0; i < model->node_count; i++)
            if (is_between(paths, i))
                bytes += ceil(link_bytes(node_at(model, pivot, i), SIDE_FAST));
        if (bytes > most_bytes || (bytes == most_bytes && paths.tails[0] > longest)) {
            best = pivot;
            most_bytes = bytes;
            longest = paths.tails[0];
        }
    }
    return best;
}

static int by_tail(const void *left, const void *right)
{
    const struct window *a = left;
    const struct window *b = right;
    return (a->tail < b->tail) - (a->tail > b->tail);
}

static int by_head(const void *left, const void *right)
{
    const struct window *a = left;
    const struct window *b = right;
    return a->head != b->head ? (a->head < b->head) - (a->head > b->head) : by_tail(left, right);
}

static void add_limit(struct limits *limits, double time, double bytes)
{
    limits->items[limits->count++] = (struct limit){time, bytes};
}

/* `sums` is a Fenwick tree over the tails, of the windows with a head at least as late. */
static void add_windows(struct limits *limits, struct window *windows, int32_t count, double *sums)
{
    qsort(windows, (size_t)count, sizeof *windows, by_tail);
    for (int32_t i = 0; i < count; i++) {
        const bool is_tie = i > 0 && windows[i].tail == windows[i - 1].tail;
        windows[i].tail_order = is_tie ? windows[i - 1].tail_order : i + 1;
        sums[i + 1] = 0;
    }
    qsort(windows, (size_t)count, sizeof *windows, by_head);
    for (int32_t i = 0; i < count; i++) {
        for (int32_t j = windows[i].tail_order; j <= count; j += j & -j)
            sums[j] += windows[i].bytes;
        double bytes = 0;
        for (int32_t j = windows[i].tail_order; j > 0; j -= j & -j)
            bytes += sums[j];
        add_limit(limits, windows[i].head + windows[i].tail, bytes);
    }
}

static void add_side(const struct step_model *model, enum side side, struct paths paths,
                     struct window *windows, struct limits *limits)
{
    double tasks = 0;
    double bytes = 0;
    for (int32_t i = 0; i < model->node_count; i++) {
        tasks += model->nodes[i].kind == NODE_TASK ? model->nodes[i].time[side] : 0;
        bytes += link_bytes(&model->nodes[i], side);
    }
    add_limit(limits, fmax(tasks / model->workers, model->computing), 0);
    add_limit(limits, 0, bytes);
    if (limits->pivot == NONE)
        return;

    find_paths(model, limits->pivot, side, paths);
    add_limit(limits, fmax(paths.tails[0], 0), 0);
    int32_t count = 0;
    for (int32_t i = 0; i < model->node_count; i++) {
        const double own = link_bytes(node_at(model, limits->pivot, i), side);
        if (own > 0 && is_between(paths, i))
            windows[count++] = (struct window){paths.heads[i], paths.tails[i], own, 0};
    }
    add_windows(limits, windows, count, paths.heads);
}

skv_status limits_make(const struct step_model *model, struct limits *limits)
{
    /* Beside one limit for each exchange, a side has three. */
    const size_t room = (size_t)model->node_count + 3;
    const struct paths paths = {calloc(room, sizeof(double)), calloc(room, sizeof(double))};
    struct window *windows = calloc(room, sizeof *windows);
    *limits = (struct limits){.items = calloc(SIDE_COUNT * room, sizeof *limits->items)};
    const bool has_memory = paths.heads && paths.tails && windows && limits->items;
    if (has_memory) {
        limits->pivot = choose_pivot(model, paths);
        for (enum side side = 0; side < SIDE_COUNT; side++)
            add_side(model, side, paths, windows, limits);
    } else {
        limits_free(limits);
    }
    free(paths.heads);
    free(paths.tails);
    free(windows);
    return has_memory ? SKV_OK : forecast_out_of_memory();
}

double limits_bound(const struct limits *limits, struct setting setting)
{
    const double byte_time = setting.byte_time * (setting.ranks - 1) / setting.ranks;
    double bound = 0;
    for (int32_t i = 0; i < limits->count; i++)
        bound = fmax(bound, limits->items[i].time + limits->items[i].bytes * byte_time);
    return bound;
}

void limits_free(struct limits *limits)
{
    free(limits->items);
    *limits = (struct limits){.pivot = NONE};
}
