/* Loading a checkpoint. All that can fail happens beside the store's contents, and the ranks agree
 * before any of them commits. */
#include "ops/accumulate.h"
#include "ops/checkpoint/deal.h"
#include "runtime/device/work.h"

#include <inttypes.h>

struct load {
    struct skv__party party;
    const struct skv__keeper *keeper;
    const skv_load_options *options;
    bool only_values;
    bool creates_keys;
    struct skv__reader reader;
    struct skv__bytes catalog_body;
    struct skv__bytes note;
    struct skv__catalog catalog; /* the file's; its `key`s are those that are being loaded */
    struct skv__staged **staged; /* one for each of its keys */
};

static void read_record(struct skv__reader *reader, uint32_t tag, struct skv__bytes *body)
{
    if (skv__reader_next(reader, body) != tag)
        skv__reader_note(reader, SKV__FAIL(SKV_ERR_INVALID, SKV__RECORD ": its tag is wrong"));
}

/* Before memory is set aside for them. */
static void check_values_fit(const struct load *load)
{
    uint64_t left = (uint64_t)load->reader.size;
    for (size_t i = 0; i < load->catalog.key_count; i++) {
        const struct skv__listed_key *key = &load->catalog.keys[i];
        size_t bytes = key->shape.is_sparse ? 0 : skv__shape_bytes(&key->shape);
        if (bytes > left) {
            skv__reader_refuse(&load->reader, SKV_ERR_INVALID,
                               "is truncated: its %" PRId64 " bytes cannot hold %s, %s",
                               load->reader.size, skv__key_text(key->name).text,
                               skv__shape_text(&key->shape).text);
            return;
        }
        left -= bytes;
    }
}

static bool share_beginning(struct load *load, const char *path)
{
    struct skv__party *party = &load->party;
    struct skv__reader *reader = &load->reader;
    if (party->rank == 0) {
        skv__reader_open(reader, party, path);
        read_record(reader, SKV__CATALOG_RECORD, &load->catalog_body);
        skv__reader_note(reader,
                         skv__catalog_decode(SKV__RECORD, &load->catalog_body, &load->catalog));
        check_values_fit(load);
        read_record(reader, SKV__NOTE_RECORD, &load->note);
    }
    if (!skv__party_agree(party))
        return false;
    skv__party_share(party, &load->catalog_body);
    skv__party_share(party, &load->note);
    if (party->rank != 0)
        skv__party_note(party,
                        skv__catalog_decode(party->call, &load->catalog_body, &load->catalog));
    return skv__party_agree(party);
}

static skv_status refuse_lone_key(const struct load *load, skv_key name, const char *holder,
                                  const char *other)
{
    return SKV__FAIL(SKV_ERR_MISMATCH,
                     "%s: the %s has %s, but the %s does not; SKV_LOAD_COMMON_KEYS would pass over "
                     "it",
                     load->party.call, holder, skv__key_text(name).text, other);
}

static skv_status pair_keys(struct load *load, const struct skv__catalog *ours)
{
    const char *call = load->party.call;
    bool needs_all = !(load->options->flags & SKV_LOAD_COMMON_KEYS);
    size_t pairs = 0;
    for (size_t i = 0; i < ours->key_count; i++) {
        struct skv__key *key = ours->keys[i].key;
        struct skv__listed_key *saved = skv__catalog_find(&load->catalog, key->name);
        if (!saved && needs_all)
            return refuse_lone_key(load, key->name, "store", "checkpoint");
        if (!saved)
            continue;
        if (memcmp(&saved->shape, &key->shape, sizeof key->shape) != 0)
            return SKV__FAIL(SKV_ERR_MISMATCH, "%s: %s is %s, but %s in the checkpoint", call,
                             skv__key_text(key->name).text, skv__shape_text(&key->shape).text,
                             skv__shape_text(&saved->shape).text);
        saved->key = key;
        pairs++;
    }
    for (size_t i = 0; needs_all && i < load->catalog.key_count; i++)
        if (!load->catalog.keys[i].key)
            return refuse_lone_key(load, load->catalog.keys[i].name, "checkpoint", "store");
    if (pairs == 0 && !needs_all)
        return SKV__FAIL(SKV_ERR_MISMATCH, "%s: the store and the checkpoint have no key in common",
                         call);
    return SKV_OK;
}

/* Needs submit_lock. */
static skv_status create_keys(struct load *load)
{
    skv_status status = SKV_OK;
    for (size_t i = 0; status == SKV_OK && i < load->catalog.key_count; i++) {
        struct skv__listed_key *saved = &load->catalog.keys[i];
        skv_key_options options = skv__listed_options(saved);
        status = skv__key_add(load->party.call, load->party.store, saved->name, &saved->shape,
                              &options, &saved->key);
    }
    return status;
}

/* Needs submit_lock. */
static skv_status check_settings(struct load *load)
{
    const char *call = load->party.call;
    skv_store *store = load->party.store;
    skv_status status = skv__settings_admit(call, store, NULL, &load->catalog.settings);
    for (size_t i = 0; status == SKV_OK && i < load->catalog.key_count; i++) {
        struct skv__listed_key *saved = &load->catalog.keys[i];
        if (!saved->key)
            continue;
        struct skv__key as_loaded = {saved->name, saved->shape, .initializer = saved->initializer};
        as_loaded.has_own_rule = saved->key->has_own_rule;
        as_loaded.own_rule = saved->key->own_rule;
        status = skv__settings_admit(call, store, &as_loaded, &saved->settings);
    }
    return status;
}

static skv_status match(struct load *load)
{
    const char *call = load->party.call;
    skv_store *store = load->party.store;
    const skv_load_options *options = load->options;
    if (options->note && load->note.length > options->note_room) {
        if (options->note_bytes)
            *options->note_bytes = load->note.length;
        return SKV__FAIL(SKV_ERR_MISMATCH,
                         "%s: the checkpoint's note has %zu bytes, but note_room is %zu", call,
                         load->note.length, options->note_room);
    }
    struct skv__catalog ours;
    if (!skv__catalog_of(store, &ours))
        return SKV__NO_MEMORY(call);
    load->creates_keys = ours.key_count == 0 && !(options->flags & SKV_LOAD_COMMON_KEYS);
    skv__store_lock(store);
    skv_status status = load->creates_keys ? create_keys(load) : pair_keys(load, &ours);
    if (status == SKV_OK && !load->only_values)
        status = check_settings(load);
    skv__store_unlock(store);
    free(ours.keys);
    return status;
}

static bool prepare(struct load *load)
{
    struct skv__party *party = &load->party;
    skv__party_note(party, match(load));
    load->staged = calloc(load->catalog.key_count + 1, sizeof *load->staged);
    bool has_memory = load->staged != NULL;
    skv__work_begin(NULL);
    for (size_t i = 0; has_memory && !party->failure && i < load->catalog.key_count; i++) {
        const struct skv__listed_key *saved = &load->catalog.keys[i];
        if (saved->key) {
            load->staged[i] =
                load->keeper->stage(saved->key, &saved->initializer, load->only_values);
            has_memory = load->staged[i] != NULL;
        }
    }
    skv__party_fail(party, skv__work_end());
    if (!has_memory)
        skv__party_out_of_memory(party);
    return skv__party_agree(party);
}

static bool fill(struct load *load)
{
    struct skv__party *party = &load->party;
    skv__deal(party, &load->reader, &load->catalog, load->staged, load->only_values);
    skv__work_begin(NULL);
    for (size_t i = 0; !party->failure && i < load->catalog.key_count; i++)
        if (load->staged[i])
            load->keeper->complete(party, load->staged[i]);
    skv__party_fail(party, skv__work_end());
    return skv__party_agree(party);
}

static void commit(struct load *load, uint32_t installations)
{
    skv_store *store = load->party.store;
    skv__store_lock(store);
    if (!load->only_values) {
        skv__settings_apply(store, NULL, &load->catalog.settings);
        store->installations = installations;
    }
    for (size_t i = 0; i < load->catalog.key_count; i++) {
        const struct skv__listed_key *saved = &load->catalog.keys[i];
        if (!saved->key)
            continue;
        if (!load->only_values)
            skv__settings_apply(store, saved->key, &saved->settings);
        saved->key->initializer = saved->initializer;
        load->keeper->commit(load->staged[i]);
        skv__accumulated_drop(saved->key);
    }
    skv__store_unlock(store);
    if (load->options->note && load->note.length > 0)
        memcpy(load->options->note, load->note.data, load->note.length);
    if (load->options->note_bytes)
        *load->options->note_bytes = load->note.length;
}

static void clean_up(struct load *load, bool has_committed)
{
    skv_store *store = load->party.store;
    skv__work_begin(NULL);
    for (size_t i = 0; load->staged && i < load->catalog.key_count; i++)
        load->keeper->discard(load->staged[i]);
    skv__error_release(skv__work_end());
    skv__store_lock(store);
    for (size_t i = 0; load->creates_keys && !has_committed && i < load->catalog.key_count; i++) {
        struct skv__key *key = load->catalog.keys[i].key;
        if (key) {
            store->backend->abandon_key(store, key);
            skv__key_unlist(store, key);
        }
    }
    skv__store_unlock(store);
    skv__reader_close(&load->reader);
    skv__bytes_free(&load->catalog_body);
    skv__bytes_free(&load->note);
    free(load->catalog.keys);
    free(load->staged);
}

skv_status skv__checkpoint_load(skv_store *store, const char *path, const skv_load_options *options)
{
    struct load load = {skv__party_of("skv_load", store), store->backend->keeper, options,
                        .only_values = options->flags & SKV_LOAD_WEIGHTS_ONLY};
    /* A rank that had installed the optimizer, and one that had not, are to count alike. */
    uint32_t installations = (uint32_t)skv__party_tally(&load.party, store->installations).largest;
    bool commits = share_beginning(&load, path) && prepare(&load) && fill(&load);
    if (commits)
        commit(&load, installations);
    clean_up(&load, commits);
    /* No rank may send a request before its owner has got this far. */
    skv__party_agree(&load.party);
    return skv__error_report(load.party.failure);
}
