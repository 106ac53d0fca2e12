/* NCCL's communicators and groups. As with NCCL on one host, no error tells a rank that another has
 * aborted or died. */
#include "tests/double/communicator.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* nccl.h declares these without a prototype. */
ncclResult_t ncclGroupStart(void); // NOLINT(readability-redundant-declaration)
ncclResult_t ncclGroupEnd(void);   // NOLINT(readability-redundant-declaration)

#define ID_PREFIX "/starkv-double-"

enum {
    POLLS = 3
};

ncclComm_t communicators;
static const char *last_error = "";

static _Thread_local struct {
    int depth;
    uint64_t number;
    ncclComm_t members;
} group;

ncclResult_t nccl_refused(ncclResult_t result, const char *why)
{
    complain("NCCL: %s", last_error = why);
    return result;
}

const char *ncclGetLastError(ncclComm_t communicator)
{
    LOCKED;
    (void)communicator;
    return last_error;
}

const char *ncclGetErrorString(ncclResult_t result)
{
    static const char *const texts[] = {"no error",
                                        "unhandled cuda error",
                                        "unhandled system error",
                                        "internal error",
                                        "invalid argument",
                                        "invalid usage",
                                        "remote process exited or there was a network error",
                                        "NCCL operation in progress"};
    return (unsigned)result <= ncclInProgress ? texts[result] : "unknown result code";
}

ncclResult_t ncclGetVersion(int *version)
{
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    static atomic_int count;
    *id = (ncclUniqueId){{0}};
    snprintf(id->internal, sizeof id->internal, ID_PREFIX "%d-%d-%f", getpid(), count++, now());
    return ncclSuccess;
}

static ncclComm_t existing(ncclComm_t name)
{
    for (ncclComm_t communicator = communicators; communicator; communicator = communicator->next)
        if (communicator == name && !communicator->is_gone)
            return communicator;
    fault("%p is not a communicator, or no longer one", (void *)name);
}

ncclResult_t check_ready(ncclComm_t communicator)
{
    if (existing(communicator)->error != ncclSuccess)
        return communicator->error;
    if (!communicator->has_met || communicator->polls_left > 0)
        return nccl_refused(ncclInvalidArgument,
                            "a communicator is used before its last call has given ncclSuccess");
    if (communicator->is_finalized)
        return nccl_refused(ncclInvalidArgument, "a communicator is used after ncclCommFinalize");
    return ncclSuccess;
}

/* Whether all ranks have come. */
static bool meet(ncclComm_t communicator)
{
    const struct seat *seats = communicator->seats;
    if (communicator->has_met)
        return true;
    for (int rank = 0; rank < communicator->rank_count; rank++) {
        int rank_count = seats[rank].rank_count;
        if (rank_count == 0)
            return false;
        if (rank_count != communicator->rank_count)
            fault("the ranks of a communicator disagree on its size");
    }
    shm_unlink(communicator->id.internal);
    for (int rank = 0; rank < communicator->rank_count; rank++)
        for (int other = 0; other < rank; other++)
            if (seats[rank].physical_device == seats[other].physical_device)
                communicator->error = nccl_refused(ncclInvalidUsage, "two ranks have one GPU");
    return communicator->has_met = true;
}

static bool is_over(ncclComm_t communicator)
{
    if (meet(communicator) &&
        (!communicator->is_finalized || communicator->error || try_to_reach(communicator->last))) {
        queue_collectives(communicator);
        return true;
    }
    check_time_limit(communicator->busy_since, "the start or the end of a communicator");
    return false;
}

/* Leaves the rest of a call to ncclCommGetAsyncError if the communicator does not block. */
static ncclResult_t finish_call(ncclComm_t communicator)
{
    communicator->busy_since = now();
    if (!communicator->is_blocking) {
        communicator->polls_left = POLLS;
        return ncclInProgress;
    }
    while (!communicator->is_gone && !is_over(communicator))
        nap();
    return communicator->error;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t *error)
{
    LOCKED;
    if (existing(communicator)->is_doomed)
        communicator->error = ncclSystemError;
    if (communicator->polls_left > 1 || (communicator->polls_left == 1 && is_over(communicator)))
        communicator->polls_left--;
    else if (communicator->polls_left == 1)
        nap();
    *error = communicator->polls_left > 0 ? ncclInProgress : communicator->error;
    return ncclSuccess;
}

uint64_t begin_group(void)
{
    static uint64_t groups;
    if (group.depth++ == 0)
        group.number = ++groups;
    return group.number;
}

void add_to_group(ncclComm_t communicator)
{
    if (communicator->is_in_group)
        return;
    communicator->is_in_group = true;
    communicator->next_in_group = group.members;
    group.members = communicator;
}

ncclResult_t end_group(void)
{
    if (group.depth == 0)
        return nccl_refused(ncclInvalidUsage, "ncclGroupEnd has no ncclGroupStart");
    ncclResult_t result = ncclSuccess;
    for (group.depth--; group.depth == 0 && group.members;) {
        ncclComm_t communicator = group.members;
        group.members = communicator->next_in_group;
        communicator->is_in_group = false;
        communicator->device->counts[DOUBLE_NCCL_GROUPS] += communicator->unqueued != NULL;
        ncclResult_t own = finish_call(existing(communicator));
        result = result == ncclSuccess ? own : result;
    }
    return result;
}

ncclResult_t ncclGroupStart(void)
{
    LOCKED;
    begin_group();
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void)
{
    LOCKED;
    return end_group();
}

static ncclResult_t call_in_group(ncclComm_t communicator)
{
    begin_group();
    add_to_group(communicator);
    return end_group();
}

static struct seat *map_seats(const char *name)
{
    size_t bytes = MOST_DEVICES * sizeof(struct seat);
    int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    void *seats = file < 0 || ftruncate(file, (off_t)bytes) != 0
                      ? MAP_FAILED
                      : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (seats == MAP_FAILED)
        fault("cannot share memory under the name %s", name);
    close(file);
    return seats;
}

static ncclResult_t join(ncclComm_t *joined, int rank_count, ncclUniqueId id, int rank,
                         struct device *device, bool is_blocking)
{
    *joined = NULL;
    if (!device || rank < 0 || rank >= rank_count || rank_count > MOST_DEVICES)
        return nccl_refused(ncclInvalidArgument, "there is no such rank or device");
    if (strncmp(id.internal, ID_PREFIX, strlen(ID_PREFIX)) != 0)
        return nccl_refused(ncclInvalidArgument, "the id is not from ncclGetUniqueId");
    if (is_due(DOUBLE_FAIL_NCCL_INIT))
        return ncclSystemError;
    ncclComm_t communicator = zeroed(sizeof *communicator);
    *communicator = (struct ncclComm){.id = id,
                                      .rank = rank,
                                      .rank_count = rank_count,
                                      .device = used(device),
                                      .seats = map_seats(id.internal),
                                      .is_blocking = is_blocking,
                                      .next = communicators};
    *joined = communicators = communicator;
    device->counts[DOUBLE_NCCL_INITS]++;
    communicator->seats[rank].physical_device = device->physical;
    if (atomic_exchange(&communicator->seats[rank].rank_count, rank_count) != 0)
        fault("a communicator has rank %d twice", rank);
    return call_in_group(communicator);
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *communicator, int rank_count, ncclUniqueId id,
                                    int rank, ncclConfig_t *config)
{
    LOCKED;
    return join(communicator, rank_count, id, rank, current_device(), !config || config->blocking);
}

ncclResult_t ncclCommInitRank(ncclComm_t *communicator, int rank_count, ncclUniqueId id, int rank)
{
    return ncclCommInitRankConfig(communicator, rank_count, id, rank, NULL);
}

/* Its collectives end, with no result, when their streams get to them. */
static void leave(ncclComm_t communicator)
{
    communicator->is_gone = true;
    queue_collectives(communicator);
    if (!communicator->has_met)
        shm_unlink(communicator->id.internal);
    munmap(communicator->seats, MOST_DEVICES * sizeof(struct seat));
}

ncclResult_t ncclCommInitAll(ncclComm_t *all, int count, const int *devices)
{
    ncclUniqueId id;
    ncclGetUniqueId(&id);
    LOCKED;
    begin_group();
    for (int rank = 0; rank < count; rank++) {
        ncclResult_t result =
            join(&all[rank], count, id, rank, device_at(devices ? devices[rank] : rank), true);
        if (result != ncclSuccess) {
            for (; rank-- > 0; group.members = group.members->next_in_group) {
                leave(all[rank]);
                all[rank] = NULL;
            }
            end_group();
            return result;
        }
    }
    return end_group();
}

ncclResult_t ncclCommFinalize(ncclComm_t communicator)
{
    LOCKED;
    ncclResult_t result = check_ready(communicator);
    if (result != ncclSuccess)
        return result;
    communicator->device->counts[DOUBLE_NCCL_FINALIZES]++;
    communicator->is_finalized = true;
    return call_in_group(communicator);
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator)
{
    LOCKED;
    if (!communicator)
        return ncclSuccess;
    if (existing(communicator)->polls_left > 0)
        return check_ready(communicator);
    communicator->device->counts[DOUBLE_NCCL_DESTROYS]++;
    current_device(); /* NCCL sets it again, which creates its context */
    reach(communicator->last, __func__);
    leave(communicator);
    return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator)
{
    LOCKED;
    if (communicator) {
        existing(communicator)->device->counts[DOUBLE_NCCL_ABORTS]++;
        current_device(); /* as in ncclCommDestroy */
        leave(communicator);
    }
    return ncclSuccess;
}
