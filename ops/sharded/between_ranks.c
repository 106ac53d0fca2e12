/* Moves between ranks with one GPU each. A sum brings the data that the ranks' lanes have kept to
 * the owner. The value's way back is the reply to all other ranks' requests. */
#include "ops/sharded/moves.h"

static bool plan(const struct slice *slice, enum move_kind kind, const struct request *pull,
                 struct move_terms *terms)
{
    if (pull)
        return false;
    int readers = 0;
    const struct request *request;
    TAILQ_FOREACH (request, &slice->round, link) {
        terms->terms += request->ask.keeps_data;
        readers += request->ask.wants_value;
    }
    if (kind == MOVE_VALUE) {
        terms->dtype = slice->key->front->shape.dtype;
        return readers == slice->key->engine->size;
    }
    terms->dtype = kept_type(slice->key, TAILQ_FIRST(&slice->round)->ask.kind);
    return terms->terms > 0;
}

/* Null for a rank that is not in the round. */
static struct lane *asking_lane(struct engine *engine, const struct move *move)
{
    struct sharded_key *key = skv__oldest_key(engine, move->name);
    if (!key || move->terms.slice >= key->front->slicing.count)
        return NULL;
    struct lane *lane = &key->lanes[move->terms.slice];
    return lane->is_asking ? lane : NULL;
}

/* The move takes the data, because a failure may end the operation while NCCL is reading it. */
static void prepare(struct engine *engine, struct move *move)
{
    struct lane *lane = move->terms.kind == MOVE_SUM ? asking_lane(engine, move) : NULL;
    struct share *share = lane ? &lane->current->shares[move->terms.slice] : NULL;
    if (share && share->state == SHARE_KEPT) {
        move->input = share->staged;
        share->staged = (struct payload){0};
    }
}

/* Null if this rank has nothing to give. */
static const void *source_of(const struct move *move)
{
    if (move->terms.kind == MOVE_SUM)
        return move->input.data;
    return move->slice ? move->slice->contents.value : NULL;
}

/* What only one rank has is summed with zeros byte by byte, and so keeps every bit. */
static bool is_arithmetic(const struct move *move)
{
    return move->terms.kind == MOVE_SUM && move->terms.terms > 1;
}

static void add_collective(struct group *group, const struct move *move,
                           struct skv__collective call)
{
    call.count = is_arithmetic(move) ? (size_t)move->terms.elements : bytes_of(move);
    call.dtype = is_arithmetic(move) ? move->terms.dtype : 0;
    call.root = move->owner;
    skv__clique_add(group->clique, call);
}

static void fill(void *buffer, const struct move *move)
{
    if (source_of(move))
        skv__work_copy(buffer, source_of(move), bytes_of(move));
    else
        skv__work_zero(buffer, bytes_of(move));
}

/* What this rank gives, in a buffer that outlasts the collective. */
static void *input_of(struct group *group, const struct move *move)
{
    void *input = move->input.data;
    if (!input && (input = skv__group_buffer(group, 0, bytes_of(move))))
        fill(input, move);
    return input;
}

static void add_single(struct group *group, struct move *move)
{
    struct skv__collective call = {.kind =
                                       move->terms.kind == MOVE_SUM ? SKV__REDUCE : SKV__BROADCAST};
    if (move->terms.kind == MOVE_SUM) {
        call.from = input_of(group, move);
        call.to = move->slice ? skv__move_result(group, move, 0) : (void *)call.from;
    } else {
        call.to = move->slice ? input_of(group, move) : skv__move_result(group, move, 0);
        call.from = call.to;
    }
    add_collective(group, move, call);
}

/* Whether the moves from `first` on begin with alike ones, one for each owner. */
static bool begins_stripe(const struct group *group, const struct move *first)
{
    int ranks = group->engine->size;
    if (group->moves + group->count - first < ranks)
        return false;
    for (const struct move *move = first; move < first + ranks; move++)
        if (move->terms.kind != first->terms.kind || move->terms.dtype != first->terms.dtype ||
            move->terms.elements != first->terms.elements ||
            is_arithmetic(move) != is_arithmetic(first))
            return false;
    /* Different slices of one stripe of a key have different owners. */
    for (const struct move *move = first + 1; move < first + ranks; move++)
        if (skv__name_compare(&move->name, &first->name) != 0 ||
            move->terms.slice / ranks != first->terms.slice / ranks)
            return false;
    return true;
}

static void add_stripe(struct group *group, struct move *first)
{
    int ranks = group->engine->size;
    size_t bytes = bytes_of(first);
    char *stripe = skv__group_buffer(group, 0, (size_t)ranks * bytes);
    for (struct move *move = first; stripe && move < first + ranks; move++) {
        char *part = stripe + (size_t)move->owner * bytes;
        if (move->terms.kind == MOVE_SUM || move->slice)
            fill(part, move);
        else
            move->arrives_at = part;
        if (move->slice && move->terms.kind == MOVE_SUM)
            add_collective(group, move,
                           (struct skv__collective){SKV__REDUCE_SCATTER, .from = stripe,
                                                    .to = skv__move_result(group, move, 0)});
        else if (move->slice)
            add_collective(group, move,
                           (struct skv__collective){SKV__ALL_GATHER, .from = part, .to = stripe});
    }
}

static void run(struct group *group)
{
    struct move *end = group->moves + group->count;
    for (struct move *move = group->moves; move < end;) {
        if (begins_stripe(group, move)) {
            add_stripe(group, move);
            move += group->engine->size;
        } else {
            add_single(group, move++);
        }
    }
    skv__clique_run(group->clique);
    for (struct move *move = group->moves; move < end; move++)
        if (move->arrives_at && skv__move_result(group, move, 0))
            skv__work_copy(move->result.data, move->arrives_at, bytes_of(move));
}

static void conclude(struct engine *engine, struct move *move)
{
    if (move->slice && move->terms.kind == MOVE_SUM) {
        struct request *request = TAILQ_FIRST(&move->slice->round);
        while (!request->ask.keeps_data)
            request = TAILQ_NEXT(request, link);
        request->payload = move->result;
        request->payload.rows = move->slice->contents.region.rows;
        return;
    }
    struct lane *lane = move->result.data ? asking_lane(engine, move) : NULL;
    if (lane) {
        lane->rounds = move->terms.rounds;
        skv__lane_answer(lane, (struct outcome){0}, move->result);
    } else {
        skv__payload_free(&move->result);
    }
}

const struct route skv__between_ranks = {plan, prepare, run, conclude};
