/* A store on MPI's nonblocking collectives, as a plug-in. They need one order on all ranks, which
 * SKV_BACKEND_ORDERED gives them whatever order the ranks push their keys in. */
#include <starkv.h>

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

struct transfer {
    MPI_Request handle;
    skv_request *request;
    struct transfer *next;
};

/* StarKV makes one call at a time, so this needs no lock. */
struct store {
    MPI_Comm comm; /* MPI_COMM_NULL in a job of one rank, where MPI may not be running */
    struct transfer *transfers;
};

static skv_status create(skv_backend_setup *setup, void **state)
{
    struct store *store = *state = calloc(1, sizeof *store);
    if (!store)
        return skv_fail(SKV_ERR_NO_MEMORY, "out of memory");
    store->comm = setup->mpi_comm ? *(const MPI_Comm *)setup->mpi_comm : MPI_COMM_NULL;
    return SKV_OK;
}

/* Transfers remain only after a failure. MPI cannot cancel them, and StarKV keeps their arrays. */
static void destroy(void *state)
{
    struct store *store = state;
    for (struct transfer *transfer = store->transfers, *next; transfer; transfer = next) {
        next = transfer->next;
        free(transfer);
    }
    free(store);
}

static MPI_Datatype mpi_type(skv_dtype dtype)
{
    switch (dtype) {
    case SKV_FLOAT64:
        return MPI_DOUBLE;
    case SKV_INT32:
        return MPI_INT32_T;
    case SKV_INT64:
        return MPI_INT64_T;
    default: /* half precision arrives as float32 */
        return MPI_FLOAT;
    }
}

static skv_status mpi_failure(int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    return skv_fail(SKV_ERR_COMMUNICATION, "%s", text);
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): poll_transfers() ends the requests
static skv_status start(struct store *store, skv_request *request, bool sums)
{
    if (request->input && (!sums || store->comm == MPI_COMM_NULL))
        memcpy(request->output, request->input,
               (size_t)request->count * skv_dtype_size(request->dtype));
    if (store->comm == MPI_COMM_NULL)
        return SKV_OK;
    if (request->count > INT_MAX)
        return skv_fail(SKV_ERR_UNSUPPORTED, "the slice is too large for MPI; lower slice_bytes");
    struct transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) /* the other ranks are now out of step, so this has to end the store */
        return skv_fail(SKV_ERR_COMMUNICATION, "out of memory");

    int count = (int)request->count;
    MPI_Datatype type = mpi_type(request->dtype);
    int code = sums ? MPI_Iallreduce(request->input, request->output, count, type, MPI_SUM,
                                     store->comm, &transfer->handle)
                    : MPI_Ibcast(request->output, count, type, request->root, store->comm,
                                 &transfer->handle);
    if (code != MPI_SUCCESS) {
        free(transfer);
        return mpi_failure(code);
    }
    transfer->request = request;
    transfer->next = store->transfers;
    store->transfers = transfer;
    skv_request_defer(request);
    return SKV_OK;
}
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

static skv_status broadcast(void *state, skv_request *request)
{
    return start(state, request, false);
}

static skv_status pushpull(void *state, skv_request *request)
{
    return start(state, request, true);
}

static void poll_transfers(void *state)
{
    struct transfer **link = &((struct store *)state)->transfers;
    while (*link) {
        struct transfer *transfer = *link;
        int has_ended = 0;
        int code = MPI_Test(&transfer->handle, &has_ended, MPI_STATUS_IGNORE);
        if (code == MPI_SUCCESS && !has_ended) {
            link = &transfer->next;
            continue;
        }
        skv_status status = code == MPI_SUCCESS ? SKV_OK : mpi_failure(code);
        skv_request_complete(transfer->request, status, skv_last_error());
        *link = transfer->next;
        free(transfer);
    }
}

skv_status starkv_plugin_init(void)
{
    const skv_backend backend = {
        .size = sizeof backend,
        .description = "the MPI_Iallreduce example",
        .flags = SKV_BACKEND_ORDERED,
        .create = create,
        .destroy = destroy,
        .broadcast = broadcast,
        .pushpull = pushpull,
        .poll = poll_transfers,
    };
    return skv_backend_register("allreduce", &backend);
}
