/* Writing a store's checkpoint. */
#include "ops/accumulate.h"
#include "ops/checkpoint/collect.h"
#include "ops/checkpoint/records.h"

struct save {
    struct skv__party party;
    struct skv__catalog catalog;
    struct skv__collector collector;
    struct skv__writer writer;
};

static void write_piece(struct skv__collector *collector, uint32_t tag)
{
    skv__writer_add(&SKV__CONTAINER(collector, struct save, collector)->writer, tag,
                    collector->body.data, collector->body.length);
}

/* Hyper-parameters may differ, as on a rank that had left, but not which state is current. */
static bool keys_can_be_saved(struct save *save)
{
    struct skv__party *party = &save->party;
    struct skv__bytes terms = {0};
    skv__store_lock(party->store);
    for (size_t i = 0; i < save->catalog.key_count; i++) {
        const struct skv__key *key = save->catalog.keys[i].key;
        struct skv__recipe recipe = skv__rule_for(party->store, key).recipe;
        skv__check_unmarked(party, key);
        if (skv__has_accumulated(key))
            skv__party_fail(party, skv__error_new(SKV_ERR_STATE,
                                                  "%s: %s has an accumulated sum; push or drop it",
                                                  party->call, skv__key_text(key->name).text));
        skv__put_term(&terms,
                      "has the rule \"%s\" for %s, after %u for the store and %u for the key",
                      skv__rule_name(&recipe), skv__key_text(key->name).text,
                      (unsigned)recipe.installation, (unsigned)(recipe.installation >> 32));
    }
    skv__store_unlock(party->store);
    return skv__party_compare(party, &terms);
}

static void begin_file(struct save *save, const char *path, const skv_save_options *options)
{
    struct skv__bytes *body = &save->collector.body;
    skv__writer_open(&save->writer, &save->party, path);
    skv__catalog_encode(&save->catalog, body);
    if (body->lacks_memory)
        skv__party_out_of_memory(&save->party);
    skv__writer_add(&save->writer, SKV__CATALOG_RECORD, body->data, body->length);
    skv__writer_add(&save->writer, SKV__NOTE_RECORD, options->note, options->note_bytes);
}

skv_status skv__checkpoint_save(skv_store *store, const char *path, const skv_save_options *options)
{
    struct save save = {.party = skv__party_of("skv_save", store)};
    struct skv__party *party = &save.party;
    save.collector = (struct skv__collector){party, &save.catalog, .deliver = write_piece};
    if (!skv__catalog_of(store, &save.catalog))
        skv__party_out_of_memory(party);
    if (keys_can_be_saved(&save) && party->rank == 0)
        begin_file(&save, path, options);
    bool has_begun = skv__party_agree(party);
    for (size_t i = 0; has_begun && i < save.catalog.key_count; i++)
        skv__collect(&save.collector, i);
    /* The file is whole only if no rank has failed. */
    skv__party_agree(party);
    skv__writer_close(&save.writer);
    skv__party_agree(party);
    skv__bytes_free(&save.collector.body);
    free(save.catalog.keys);
    return skv__error_report(party->failure);
}
