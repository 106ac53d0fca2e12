/* A plug-in for several ranks with every optional part: each rank has a keeper, which gets what
 * MPI's blocking collectives give. The ranks share a file system. */
#include "keeper.h"

#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

struct replica {
    void *keeper;
    MPI_Comm comm;
    int rank;
};

static skv_status create(skv_backend_setup *setup, void **state)
{
    if (!setup->mpi_comm)
        return skv_fail(SKV_ERR_UNSUPPORTED, "it takes several ranks");
    struct replica *replica = *state = malloc(sizeof *replica);
    if (!replica)
        return SKV_ERR_NO_MEMORY;
    *replica = (struct replica){NULL, *(const MPI_Comm *)setup->mpi_comm, setup->rank};
    return keeper_table().create(setup, &replica->keeper);
}

static void destroy(void *state)
{
    keeper_table().destroy(((struct replica *)state)->keeper);
    free(state);
}

static skv_status exchange(struct replica *replica, const skv_request *request, bool sums)
{
    MPI_Datatype types[] = {[SKV_FLOAT32] = MPI_FLOAT,
                            [SKV_FLOAT64] = MPI_DOUBLE,
                            [SKV_INT32] = MPI_INT32_T,
                            [SKV_INT64] = MPI_INT64_T};
    const size_t bytes = (size_t)request->count * skv_dtype_size(request->dtype);
    void *shared = malloc(bytes + 1);
    if (!shared)
        return SKV_ERR_COMMUNICATION;
    if (request->input)
        memcpy(shared, request->input, bytes);
    const int count = (int)request->count;
    int code = sums ? MPI_Allreduce(request->input, shared, count, types[request->dtype], MPI_SUM,
                                    replica->comm)
                    : MPI_Bcast(shared, count, types[request->dtype], request->root, replica->comm);
    skv_request local = *request;
    local.input = shared;
    skv_status status = code == MPI_SUCCESS ? keeper_table().pushpull(replica->keeper, &local)
                                            : SKV_ERR_COMMUNICATION;
    free(shared);
    return status;
}

static skv_status broadcast(void *state, skv_request *request)
{
    return exchange(state, request, false);
}

static skv_status pushpull(void *state, skv_request *request)
{
    return exchange(state, request, true);
}

static skv_status pull(void *state, skv_request *request)
{
    return keeper_table().pull(((struct replica *)state)->keeper, request);
}

static skv_status remove_key(void *state, skv_request *request)
{
    return keeper_table().remove(((struct replica *)state)->keeper, request);
}

static skv_status save(void *state, skv_request *request)
{
    const struct replica *replica = state;
    return replica->rank == 0 ? keeper_table().save(replica->keeper, request) : SKV_OK;
}

static skv_status load(void *state, skv_request *request)
{
    const struct replica *replica = state;
    char path[PATH_MAX] = "";
    if (replica->rank == 0)
        snprintf(path, sizeof path, "%s", request->path);
    if (MPI_Bcast(path, sizeof path, MPI_CHAR, 0, replica->comm) != MPI_SUCCESS)
        return SKV_ERR_COMMUNICATION;
    skv_request local = *request;
    local.path = path;
    return keeper_table().load(replica->keeper, &local);
}

skv_status starkv_plugin_init(void)
{
    const skv_backend table = {.size = sizeof table,
                               .flags = SKV_BACKEND_ORDERED,
                               .optimizers = keeper_table().optimizers,
                               .create = create,
                               .destroy = destroy,
                               .broadcast = broadcast,
                               .pushpull = pushpull,
                               .pull = pull,
                               .remove = remove_key,
                               .save = save,
                               .load = load};
    return skv_backend_register("replicas", &table);
}
