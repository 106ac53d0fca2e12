/* A blocking exchange for setting things up. It is point-to-point, not a collective, so that a
 * time-out can name the ranks that did not come. */
#include "runtime/transport/state.h"

#include "runtime/util.h"

#include <stdlib.h>
#include <string.h>

/* A rank's goodbye can overtake its last item by this long. */
#define GOODBYE_GRACE_SECONDS 1.0

struct gather {
    struct skv__transport *transport;
    const char *call;
    MPI_Request *receives; /* one for each rank, and then as many sends */
    MPI_Request *sends;
};

static struct skv__error *post(struct gather *gather, char *items, size_t item_bytes)
{
    const struct skv__world *world = &gather->transport->world;
    int result = MPI_SUCCESS;
    for (int rank = 0; rank < world->ranks; rank++)
        gather->receives[rank] = gather->sends[rank] = MPI_REQUEST_NULL;
    for (int rank = 0; rank < world->ranks && result == MPI_SUCCESS; rank++) {
        if (rank == world->rank)
            continue;
        result = MPI_Irecv(items + (size_t)rank * item_bytes, (int)item_bytes, MPI_BYTE, rank,
                           TAG_GATHER, world->comm, &gather->receives[rank]);
        if (result == MPI_SUCCESS)
            result = MPI_Isend(items + (size_t)world->rank * item_bytes, (int)item_bytes, MPI_BYTE,
                               rank, TAG_GATHER, world->comm, &gather->sends[rank]);
    }
    return result == MPI_SUCCESS ? NULL : skv__mpi_error(world->rank, gather->call, result);
}

static struct skv__error *test(struct gather *gather, struct skv__rank_list *missing,
                               struct skv__rank_list *gone)
{
    const struct skv__world *world = &gather->transport->world;
    for (int rank = 0; rank < world->ranks; rank++) {
        int received = 0;
        int sent = 0;
        int result = MPI_Test(&gather->receives[rank], &received, MPI_STATUS_IGNORE);
        if (result == MPI_SUCCESS)
            result = MPI_Test(&gather->sends[rank], &sent, MPI_STATUS_IGNORE);
        if (result != MPI_SUCCESS)
            return skv__mpi_error(world->rank, gather->call, result);
        if (!received || !sent)
            skv__rank_list_add(missing, rank);
        if (!received && gather->transport->peers[rank].said_goodbye)
            skv__rank_list_add(gone, rank);
    }
    return NULL;
}

static struct skv__error *await(struct gather *gather)
{
    struct skv__transport *transport = gather->transport;
    double timeout = transport->runtime->timeout;
    double start = skv__now();
    for (double all_present_at = start;; skv__world_pause(&start)) {
        struct skv__rank_list missing = {0};
        struct skv__rank_list gone = {0};
        struct skv__error *error = skv__transport_failure(transport);
        if (!error)
            error = test(gather, &missing, &gone);
        if (error || missing.count == 0)
            return error;
        double now = skv__now();
        if (gone.count == 0)
            all_present_at = now;
        else if (now - all_present_at > GOODBYE_GRACE_SECONDS)
            return skv__error_new(SKV_ERR_COMMUNICATION,
                                  "%s on rank %d: %s destroyed its runtime without calling it",
                                  gather->call, transport->world.rank, gone.text);
        if (now - start > timeout)
            return skv__error_new(SKV_ERR_TIMEOUT, "%s on rank %d: waited %g s for %s",
                                  gather->call, transport->world.rank, timeout, missing.text);
    }
}

skv_status skv__transport_gather(struct skv__transport *transport, const char *call, void *items,
                                 size_t item_bytes)
{
    struct skv__error *error = skv__transport_failure(transport);
    if (error)
        return skv__error_report(error);

    /* After a failure MPI may still write to the buffer, so it is not the caller's. */
    struct skv__pool *pool = &transport->runtime->pool;
    size_t ranks = (size_t)transport->world.ranks;
    char *buffer = skv__pool_alloc(pool, ranks * item_bytes);
    MPI_Request *requests = calloc(2 * ranks, sizeof(MPI_Request));
    if (buffer && requests) {
        struct gather gather = {transport, call, requests, requests + ranks};
        memcpy(buffer, items, ranks * item_bytes);
        skv__wait_begin(transport->runtime);
        pthread_mutex_lock(&transport->gather_lock);
        error = post(&gather, buffer, item_bytes);
        if (!error)
            error = await(&gather);
        pthread_mutex_unlock(&transport->gather_lock);
        skv__wait_end(transport->runtime);
        if (!error)
            memcpy(items, buffer, ranks * item_bytes);
    } else {
        error = skv__error_new(SKV_ERR_NO_MEMORY, "%s on rank %d: out of memory", call,
                               transport->world.rank);
    }
    if (error) {
        skv__pool_abandon(pool);
        skv__transport_fail(transport, skv__error_retain(error));
    }
    skv__pool_free(buffer);
    free(requests);
    return skv__error_report(error);
}
