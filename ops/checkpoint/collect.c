#include "ops/checkpoint/collect.h"

#include "runtime/device/work.h"

void skv__check_unmarked(struct skv__party *party, const struct skv__key *key)
{
    const struct skv__error *mark = party->store->backend->keeper->mark_of(key);
    if (mark)
        skv__party_fail(party, skv__error_follow(mark, "%s: %s is marked with a failure: ",
                                                 party->call, skv__key_text(key->name).text));
}

static void pass_on(struct skv__collector *collector, const struct skv__piece *piece)
{
    struct skv__party *party = collector->party;
    skv__work_begin(NULL);
    uint32_t tag = skv__piece_encode(collector->catalog, piece, NULL, &collector->body);
    skv__party_fail(party, skv__work_end());
    if (collector->body.lacks_memory)
        skv__party_out_of_memory(party);
    if (party->failure)
        return;
    if (party->rank == 0)
        collector->deliver(collector, tag);
    else
        skv__party_send(party, 0, tag, &collector->body);
}

/* An empty piece is passed on too, for its count of updates. */
static void cut_up(struct skv__sink *sink, const struct skv__piece *given)
{
    struct skv__collector *collector = SKV__CONTAINER(sink, struct skv__collector, sink);
    const struct skv__shape *shape = &collector->catalog->keys[collector->key].shape;
    struct skv__piece whole = *given;
    whole.key = collector->key;
    whole.rank = collector->party->rank;
    size_t item_bytes = shape->is_sparse ? sizeof *whole.ids + sizeof *whole.listed : 0;
    for (int i = 0; i < SKV__PIECE_ARRAYS; i++) {
        if (collector->only_values && i != SKV__VALUE_ARRAY)
            whole.arrays[i] = NULL;
        item_bytes += whole.arrays[i] ? skv__item_bytes(shape, i) : 0;
    }
    int64_t most = (int64_t)SKV__MAX(SKV__PIECE_BYTES / SKV__MAX(item_bytes, 1), 1);
    int64_t done = 0;
    do {
        struct skv__piece piece =
            skv__piece_part(&whole, shape, done, SKV__MIN(most, whole.count - done));
        pass_on(collector, &piece);
        done += piece.count;
    } while (done < whole.count && !collector->party->failure);
}

/* After `rank` has given what it had. */
static void end_turn(struct skv__collector *collector, int rank)
{
    struct skv__party *party = collector->party;
    if (rank == 0)
        return;
    if (party->rank == rank)
        skv__party_send(party, 0, SKV__NO_MORE, NULL);
    uint32_t tag;
    while (party->rank == 0 && (tag = skv__party_receive(party, rank, &collector->body)))
        if (!party->failure)
            collector->deliver(collector, tag);
}

void skv__collect(struct skv__collector *collector, size_t index)
{
    struct skv__party *party = collector->party;
    const struct skv__keeper *keeper = party->store->backend->keeper;
    const struct skv__key *key = collector->catalog->keys[index].key;
    collector->sink.take = cut_up;
    collector->key = index;
    skv__store_lock(party->store);
    struct skv__rule rule = skv__rule_for(party->store, key);
    skv__store_unlock(party->store);

    for (int64_t slice = 0; slice < key->slicing.count; slice++) {
        int owner = keeper->owner_of(key, slice);
        if (owner == party->rank && !party->failure)
            keeper->give_slice(key, slice, &rule.recipe, &collector->sink);
        end_turn(collector, owner);
    }
    for (int rank = 0; !collector->only_values && rank < party->size; rank++) {
        if (rank == party->rank && !party->failure)
            keeper->give_residuals(key, &collector->sink);
        end_turn(collector, rank);
    }
}
