#include "ops/checkpoint/deal.h"

#include "runtime/device/work.h"

struct dealer {
    struct skv__party *party;
    const struct skv__keeper *keeper;
    const struct skv__catalog *catalog;
    struct skv__staged *const *staged;
    struct skv__bytes body;     /* of the piece in hand */
    struct skv__bytes outgoing; /* of some of its rows */
    struct skv__bytes scratch;
};

/* Where the file has got to. Values come before the residuals of rank 0, as if of rank -1. */
struct order {
    size_t keys_begun;
    int64_t rank;
    int64_t end;
};

static bool lacks_values(const struct skv__catalog *catalog, const struct order *order)
{
    if (order->keys_begun == 0 || order->rank >= 0)
        return false;
    const struct skv__shape *shape = &catalog->keys[order->keys_begun - 1].shape;
    return !shape->is_sparse && order->end < shape->elements;
}

/* So that every element of a dense key has exactly one value, and at most one residual a rank. */
static bool comes_next(const struct skv__catalog *catalog, struct order *order,
                       const struct skv__piece *piece)
{
    int64_t rank = skv__has_residuals(piece) ? piece->rank : -1;
    bool fits;
    if (piece->key == order->keys_begun)
        fits = !lacks_values(catalog, order) && rank < 0 && piece->first == 0;
    else if (piece->key + 1 != order->keys_begun || rank < order->rank)
        fits = false;
    else if (rank > order->rank)
        fits = !lacks_values(catalog, order);
    else
        fits = rank < 0 ? piece->first == order->end : piece->first >= order->end;
    *order = (struct order){piece->key + 1, rank, piece->ids ? 0 : piece->first + piece->count};
    return fits;
}

static void keep(struct dealer *dealer, uint32_t tag, const struct skv__bytes *body)
{
    struct skv__party *party = dealer->party;
    struct skv__piece piece;
    if (!party->failure)
        skv__party_note(party, skv__piece_decode(party->call, dealer->catalog, tag, body, &piece));
    if (party->failure)
        return;
    skv__work_begin(NULL);
    dealer->keeper->take(party, dealer->staged[piece.key], &piece);
    skv__party_fail(party, skv__work_end());
}

static void give(struct dealer *dealer, int rank, uint32_t tag, const struct skv__bytes *body)
{
    if (rank == 0)
        keep(dealer, tag, body);
    else
        skv__party_send(dealer->party, rank, tag, body);
}

/* Every rank gets its rows, even if there are none, and so hears of each count of updates. */
static void deal_rows(struct dealer *dealer, const struct skv__key *key,
                      const struct skv__piece *piece)
{
    struct skv__party *party = dealer->party;
    dealer->scratch.length = 0;
    int64_t *owners =
        skv__bytes_extend(&dealer->scratch, 2 * (size_t)piece->count * sizeof *owners);
    if (!owners) {
        skv__party_out_of_memory(party);
        return;
    }
    int64_t *picks = owners + piece->count;
    uint64_t salt = skv__name_hash(key->name);
    for (int64_t i = 0; i < piece->count; i++)
        owners[i] = dealer->keeper->owner_of(key, skv__band_of(&key->slicing, salt, piece->ids[i]));
    for (int rank = 0; rank < party->size && !party->failure; rank++) {
        struct skv__piece part = *piece;
        part.count = 0;
        for (int64_t i = 0; i < piece->count; i++)
            if (owners[i] == rank)
                picks[part.count++] = i;
        uint32_t tag = skv__piece_encode(dealer->catalog, &part, picks, &dealer->outgoing);
        if (dealer->outgoing.lacks_memory)
            skv__party_out_of_memory(party);
        else
            give(dealer, rank, tag, &dealer->outgoing);
    }
}

/* Whole, to the owner of each slice that it touches. */
static void deal_elements(struct dealer *dealer, const struct skv__key *key,
                          const struct skv__piece *piece)
{
    int size = dealer->party->size;
    dealer->scratch.length = 0;
    bool *has_it = skv__bytes_extend(&dealer->scratch, (size_t)size * sizeof *has_it);
    if (!has_it) {
        skv__party_out_of_memory(dealer->party);
        return;
    }
    memset(has_it, 0, (size_t)size * sizeof *has_it);
    struct skv__slice_range range = skv__slices_of(&key->slicing, piece->first, piece->count);
    for (int64_t slice = range.first; slice < range.end; slice++) {
        int owner = dealer->keeper->owner_of(key, slice);
        if (!has_it[owner])
            give(dealer, owner, SKV__DATA_RECORD, &dealer->body);
        has_it[owner] = true;
    }
}

static void deal_file(struct dealer *dealer, struct skv__reader *reader, bool only_values)
{
    const struct skv__catalog *catalog = dealer->catalog;
    struct skv__party *party = dealer->party;
    struct order order = {0};
    for (uint32_t tag; (tag = skv__reader_next(reader, &dealer->body));) {
        struct skv__piece piece;
        skv_status status = skv__piece_decode(SKV__RECORD, catalog, tag, &dealer->body, &piece);
        if (status == SKV_OK && !comes_next(catalog, &order, &piece))
            status = SKV__FAIL(SKV_ERR_INVALID, SKV__RECORD ": this data of %s does not come next",
                               skv__key_text(catalog->keys[piece.key].name).text);
        skv__reader_note(reader, status);
        if (status != SKV_OK || !dealer->staged[piece.key])
            continue;
        if (tag == SKV__DATA_RECORD && piece.ids)
            deal_rows(dealer, catalog->keys[piece.key].key, &piece);
        else if (tag == SKV__DATA_RECORD)
            deal_elements(dealer, catalog->keys[piece.key].key, &piece);
        else if (!only_values)
            give(dealer, (int)(piece.rank % party->size), tag, &dealer->body);
    }
    size_t whole_keys = order.keys_begun - lacks_values(catalog, &order);
    if (whole_keys < catalog->key_count)
        skv__reader_refuse(reader, SKV_ERR_INVALID, "is malformed: it lacks data of %s",
                           skv__key_text(catalog->keys[whole_keys].name).text);
    for (int rank = 1; rank < party->size; rank++)
        skv__party_send(party, rank, SKV__NO_MORE, NULL);
}

void skv__deal(struct skv__party *party, struct skv__reader *reader,
               const struct skv__catalog *catalog, struct skv__staged *const *staged,
               bool only_values)
{
    struct dealer dealer = {party, party->store->backend->keeper, catalog, .staged = staged};
    if (party->rank == 0)
        deal_file(&dealer, reader, only_values);
    for (uint32_t tag; party->rank != 0 && (tag = skv__party_receive(party, 0, &dealer.body));)
        keep(&dealer, tag, &dealer.body);
    skv__bytes_free(&dealer.body);
    skv__bytes_free(&dealer.outgoing);
    skv__bytes_free(&dealer.scratch);
}
