/* Coming to rest for a checkpoint, and giving it the contents. */
#include "ops/sharded/keeper.h"

#include "ops/sharded/engine.h"

_Static_assert(REMAINDER == SKV__REMAINDER_ARRAY, "a piece's first arrays are the contents' state");

static struct skv__error *settle(const char *call, skv_store *store)
{
    struct engine *engine = store->backend_state;
    skv__counter_wait(NULL, engine->runtime, &engine->errands, 0);
    skv__engine_lock(engine);
    struct skv__error *failure =
        engine->failure ? skv__error_follow(engine->failure, "%s: ", call) : NULL;
    for (int rank = 0; !failure && rank < engine->size; rank++) {
        bool closed = engine->members[rank].closed;
        if (skv__is_away(engine, rank, engine->rank))
            failure =
                skv__error_new(closed ? SKV_ERR_COMMUNICATION : SKV_ERR_STATE,
                               "%s on rank %d: rank %d %s without calling it", call, engine->rank,
                               rank, closed ? "destroyed the store" : "has left");
    }
    skv__engine_unlock(engine);
    return failure;
}

static const struct skv__error *mark_of(const struct skv__key *front)
{
    const struct sharded_key *key = front->backend_state;
    const struct skv__error *mark = NULL;
    for (int64_t i = 0; !mark && i < key->slice_count; i++)
        mark = key->slices[i].contents.failure;
    for (int64_t i = 0; !mark && i < front->slicing.count; i++)
        mark = key->lanes[i].broken;
    return mark;
}

static int owner_of_slice(const struct skv__key *front, int64_t slice)
{
    return owner_of(front->backend_state, slice);
}

static void give_slice(const struct skv__key *front, int64_t slice,
                       const struct skv__recipe *recipe, struct skv__sink *sink)
{
    const struct contents *contents = &own_slice(front->backend_state, slice)->contents;
    struct skv__piece piece = {
        .first = contents->region.offset,
        .count = front->shape.is_sparse ? contents->slots : contents->region.elements,
        .ids = contents->ids,
        .listed = contents->listed,
        .arrays[SKV__VALUE_ARRAY] = contents->value,
        .arrays[SKV__REMAINDER_ARRAY] = contents->state[REMAINDER],
    };
    if (recipe->kind == SKV__OPTIMIZER && skv__contents_serve(contents, recipe)) {
        piece.updates = contents->updates;
        for (int i = 0; i < SKV__MAX_STATE_ARRAYS; i++)
            piece.arrays[i] = contents->state[i];
    }
    sink->take(sink, &piece);
}

static void give_residuals(const struct skv__key *front, struct skv__sink *sink)
{
    const struct sharded_key *key = front->backend_state;
    for (int64_t i = 0; i < front->slicing.count; i++) {
        struct skv__region region = skv__region_of(&front->slicing, i);
        struct skv__piece piece = {.first = region.offset,
                                   .count = region.elements,
                                   .arrays[SKV__RESIDUAL_ARRAY] = key->lanes[i].residual};
        if (skv__has_residuals(&piece))
            sink->take(sink, &piece);
    }
}

const struct skv__keeper skv__sharded_keeper = {
    .settle = settle,
    .mark_of = mark_of,
    .owner_of = owner_of_slice,
    .give_slice = give_slice,
    .give_residuals = give_residuals,
    .stage = skv__restore_stage,
    .take = skv__restore_take,
    .complete = skv__restore_complete,
    .discard = skv__restore_discard,
    .commit = skv__restore_commit,
};
