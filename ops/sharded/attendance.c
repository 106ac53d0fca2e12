/* Which ranks a round has to wait for.
 *
 * A rank's notice that it has left, or has reached a barrier, arrives before its later requests. So
 * the counts that we have for a requester are those at its request. */
#include "ops/sharded/engine.h"

#include "runtime/util.h"

bool skv__is_away(const struct engine *engine, int rank, int viewer)
{
    const struct member *members = engine->members;
    return members[rank].closed || members[rank].leaves > members[viewer].leaves;
}

bool skv__is_past_barrier(const struct engine *engine, int rank, int viewer, uint64_t barriers)
{
    const struct member *members = engine->members;
    return members[rank].leaves == members[viewer].leaves && members[rank].barriers >= barriers;
}

bool skv__all_are_in(const struct engine *engine, int present, int viewer)
{
    if (present == engine->size || present + engine->away_count < engine->size)
        return present == engine->size;
    for (int rank = 0; rank < engine->size; rank++)
        present += skv__is_away(engine, rank, viewer);
    return present >= engine->size;
}

void skv__count_away(struct engine *engine)
{
    int last = -1;
    for (int rank = 0; rank < engine->size; rank++)
        if (!engine->members[rank].closed &&
            (last < 0 || engine->members[rank].leaves < engine->members[last].leaves))
            last = rank;
    engine->away_count = 0;
    for (int rank = 0; rank < engine->size; rank++)
        engine->away_count += last < 0 || skv__is_away(engine, rank, last);
}

static bool has_change(const struct slice *slice, int rank)
{
    const struct request *request;
    TAILQ_FOREACH (request, &slice->changes, link)
        if (request->rank == rank)
            return true;
    return false;
}

struct skv__rank_list skv__round_missing(const struct slice *slice)
{
    struct skv__rank_list missing = {0};
    const struct engine *engine = slice->key->engine;
    int viewer = TAILQ_FIRST(&slice->changes)->rank;
    for (int rank = 0; rank < engine->size; rank++)
        if (!skv__is_away(engine, rank, viewer) && !has_change(slice, rank))
            skv__rank_list_add(&missing, rank);
    return missing;
}

struct skv__error *skv__round_refusal(const struct slice *slice)
{
    const struct engine *engine = slice->key->engine;
    const struct request *first = TAILQ_FIRST(&slice->changes);
    for (int rank = 0; slice->change_count < engine->size && rank < engine->size; rank++) {
        bool closed = engine->members[rank].closed;
        bool is_needed = first->ask.kind == SKV__DELETE ||
                         (first->ask.kind == SKV__SET && first->ask.root == rank);
        if (closed || (is_needed && skv__is_away(engine, rank, first->rank)))
            return skv__error_new(closed ? SKV_ERR_COMMUNICATION : SKV_ERR_STATE,
                                  "%s of %s: rank %d %s without taking part",
                                  skv__op_kind_name(first->ask.kind),
                                  skv__key_text(slice->key->name).text, rank,
                                  closed ? "destroyed the store" : "has left");
    }
    return NULL;
}

/* Such a rank pushes no more until the viewer joins it, so the viewer must not wait for it. */
static bool is_waiting_for_all(const struct slice *slice, int rank, int viewer)
{
    const struct engine *engine = slice->key->engine;
    return skv__is_away(engine, rank, viewer) || has_change(slice, rank) ||
           skv__is_past_barrier(engine, rank, viewer, engine->members[viewer].barriers + 1);
}

struct skv__rank_list skv__stale_ranks(const struct slice *slice, int pusher)
{
    struct skv__rank_list stale = {0};
    const struct engine *engine = slice->key->engine;
    for (int rank = 0; slice->push_counts && rank < engine->size; rank++)
        if (slice->push_counts[pusher] - slice->push_counts[rank] >= engine->store->max_staleness &&
            !is_waiting_for_all(slice, rank, pusher))
            skv__rank_list_add(&stale, rank);
    return stale;
}

void skv__count_push(struct slice *slice, int pusher)
{
    if (!slice->push_counts)
        return;
    /* A rank that was passed while it waited comes back level, not far behind. */
    int64_t count = ++slice->push_counts[pusher];
    for (int rank = 0; rank < slice->key->engine->size; rank++)
        if (count - slice->push_counts[rank] > slice->key->engine->store->max_staleness)
            slice->push_counts[rank] = count;
}
