/* What carries out a store's operations. The layer above checks every call, keeps the list of keys
 * and orders operations against tasks; a back end sees only valid operations. */
#ifndef SKV_OPS_BACKEND_H
#define SKV_OPS_BACKEND_H

#include "ops/op.h"

#include <starkv/backend.h>
#include <starkv/checkpoint.h>

struct skv__backend {
    /* Sets the store's backend_state, rank and size. May wait for other ranks. */
    skv_status (*open)(skv_store *store);
    /* No operation is pending. Frees everything, whatever failure it gives. */
    struct skv__error *(*close)(skv_store *store);
    /* Waits until all ranks have called it. */
    struct skv__error *(*barrier)(skv_store *store);
    /* No operation is pending. From the first on, the other ranks go on without us; the second
     * waits until all have left. Null for a store that cannot leave. */
    void (*leave)(skv_store *store);
    struct skv__error *(*rejoin)(skv_store *store);

    /* Under submit_lock. The first gives false without memory; the second undoes it, for a key that
     * has had no operation. A key's first operation is a SET, or a PUSH if the store cannot pull.
     */
    bool (*open_key)(skv_store *store, struct skv__key *key);
    void (*abandon_key)(skv_store *store, struct skv__key *key);

    size_t (*op_state_bytes)(const struct skv__key *key);
    /* Under submit_lock, in program order. The op's tensors may not be touched yet. */
    void (*enqueue)(struct skv__op *op);
    /* From any thread. Over one or two calls, every op gets both readiness flags. */
    void (*ready)(struct skv__op *op, unsigned flags);

    /* With no lock held, no operation pending and no step open. The options have been checked and
     * have their full size; `path` may be null but on rank 0. The keys' stamps are outdated after
     * a load. */
    skv_status (*save)(skv_store *store, const char *path, const skv_save_options *options);
    skv_status (*load)(skv_store *store, const char *path, const skv_load_options *options);
    const struct skv__keeper *keeper; /* see checkpoint/keeper.h; may be null */
};

struct skv__store_type {
    char name[SKV_MAX_TYPE_LENGTH + 1];
    char same_as[SKV_MAX_TYPE_LENGTH + 1]; /* the name that ranks compare */
    const struct skv__backend *backend;
    bool distributed;
    bool asynchronous;
    bool on_devices; /* keys are kept, summed and updated there, if the runtime has any */
    bool uses_nccl;
    skv_backend table; /* of a custom store, without its description; otherwise zeros */
};

static inline bool skv__is_custom(const struct skv__store_type *type)
{
    return type->table.pushpull != NULL;
}

/* Ignores case. Gives a copy, since the name may be registered anew. */
skv_status skv__store_type_find(const char *call, const char *name, struct skv__store_type *type);

/* By this thread, so far. */
uint64_t skv__registrations_made(void);

/* Whether `given` is `name`, which is in lower case, in any case. */
bool skv__is_spelling_of(const char *given, const char *name);

#endif
