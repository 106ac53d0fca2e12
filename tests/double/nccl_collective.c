/* NCCL's collectives. Sums go in the order of the ranks. */
#include "tests/double/communicator.h"

#include <string.h>

#define REDUCE DOUBLE_NCCL_REDUCES
#define BROADCAST DOUBLE_NCCL_BROADCASTS
#define ALL_REDUCE DOUBLE_NCCL_ALL_REDUCES
#define REDUCE_SCATTER DOUBLE_NCCL_REDUCE_SCATTERS
#define ALL_GATHER DOUBLE_NCCL_ALL_GATHERS

struct collective {
    struct work work;
    ncclComm_t communicator;
    cudaStream_t stream;
    struct signature signature;
    const char *from; /* null where this rank has no part */
    char *to;
    size_t part_bytes; /* of `count` elements */
    size_t sent_bytes, exchanged_bytes;
    uint64_t position;
    bool has_posted, is_doomed;
    double waiting_since;
    struct collective *next_unqueued;
};

static const char *name_of(enum double_counter kind)
{
    static const char *const names[] = {"ncclReduce", "ncclBroadcast", "ncclAllReduce",
                                        "ncclReduceScatter", "ncclAllGather"};
    return names[kind - REDUCE];
}

static size_t size_of(ncclDataType_t type)
{
    switch (type) {
    case ncclInt8:
    case ncclUint8:
        return 1;
    case ncclFloat16:
    case ncclBfloat16:
        return 2;
    case ncclInt32:
    case ncclUint32:
    case ncclFloat32:
        return 4;
    case ncclInt64:
    case ncclUint64:
    case ncclFloat64:
        return 8;
    default:
        fault("there is no NCCL type %d", type);
    }
}

#define ADD(type)                                                                                  \
    for (size_t i = 0; i < bytes / sizeof(type); i++)                                              \
    ((type *)sum)[i] += ((const type *)term)[i]

static void add(void *sum, const void *term, size_t bytes, ncclDataType_t type)
{
    if (type == ncclFloat32)
        ADD(float);
    else if (type == ncclFloat64)
        ADD(double);
    else if (size_of(type) == 8)
        ADD(uint64_t);
    else if (size_of(type) == 4)
        ADD(uint32_t);
    else if (size_of(type) == 1)
        ADD(uint8_t);
    else
        fault("there are no NCCL sums of 16-bit types");
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void check_signature(const struct collective *collective, int rank,
                            const struct signature *theirs)
{
    const struct signature *ours = &collective->signature;
    if (ours->kind != theirs->kind || ours->type != theirs->type || ours->root != theirs->root ||
        ours->count != theirs->count)
        fault("the ranks differ in collective %llu: rank %d has %s (count %zu, type %d, root %d) "
              "and rank %d has %s (count %zu, type %d, root %d)",
              (unsigned long long)collective->position, collective->communicator->rank,
              name_of(ours->kind), ours->count, ours->type, ours->root, rank, name_of(theirs->kind),
              theirs->count, theirs->type, theirs->root);
}

/* Takes what this rank needs from `bytes` that `rank` has sent in this round. */
static void receive(const struct collective *collective, int rank, const char *sent, size_t bytes)
{
    const struct signature *signature = &collective->signature;
    size_t first = collective->exchanged_bytes;
    if (!collective->to || (signature->kind == BROADCAST && rank != signature->root))
        return;
    if (signature->kind == ALL_GATHER)
        first += (size_t)rank * collective->part_bytes;
    if (signature->kind == REDUCE_SCATTER) {
        size_t own = (size_t)collective->communicator->rank * collective->part_bytes;
        size_t start = first > own ? first : own;
        size_t end = least(first + bytes, own + collective->part_bytes);
        if (start >= end)
            return;
        sent += start - first;
        first = start - own;
        bytes = end - start;
    }
    if (rank == 0 || signature->kind == BROADCAST || signature->kind == ALL_GATHER)
        memcpy(collective->to + first, sent, bytes);
    else
        add(collective->to + first, sent, bytes, signature->type);
}

static bool exchange_round(struct collective *collective)
{
    const struct ncclComm *communicator = collective->communicator;
    struct seat *seats = communicator->seats, *own = &seats[communicator->rank];
    size_t bytes = least(collective->sent_bytes - collective->exchanged_bytes, ROUND_BYTES);
    if (!collective->has_posted) {
        struct mailbox *box = &own->boxes[(own->posted + 1) % 2];
        box->signature = collective->signature;
        if (collective->from)
            memcpy(box->bytes, collective->from + collective->exchanged_bytes, bytes);
        own->posted++;
        collective->has_posted = true;
    }
    for (int rank = 0; rank < communicator->rank_count; rank++)
        if (seats[rank].posted < own->posted)
            return false;
    for (int rank = 0; rank < communicator->rank_count; rank++) {
        const struct mailbox *box = &seats[rank].boxes[own->posted % 2];
        check_signature(collective, rank, &box->signature);
        receive(collective, rank, box->bytes, bytes);
    }
    collective->exchanged_bytes += bytes;
    collective->has_posted = false;
    return true;
}

static bool step_collective(struct work *work)
{
    struct collective *collective = (struct collective *)work;
    ncclComm_t communicator = collective->communicator;
    if (communicator->is_gone)
        return true;
    if (collective->waiting_since == 0)
        collective->waiting_since = now();
    do {
        if (collective->is_doomed || !exchange_round(collective)) {
            check_time_limit(collective->waiting_since, name_of(collective->signature.kind));
            return false;
        }
    } while (collective->exchanged_bytes < collective->sent_bytes);
    communicator->completed++;
    return true;
}

static bool is_awaited_by_others(struct work *work)
{
    const struct collective *collective = (struct collective *)work;
    const struct ncclComm *communicator = collective->communicator;
    if (communicator->is_gone || collective->position != communicator->completed)
        return false;
    for (int rank = 0; rank < communicator->rank_count; rank++)
        if (communicator->seats[rank].posted > communicator->seats[communicator->rank].posted)
            return true;
    return false;
}

/* A communicator's collectives run in order, whatever their streams. */
void queue_collectives(ncclComm_t communicator)
{
    while (communicator->unqueued) {
        struct collective *collective = communicator->unqueued;
        communicator->unqueued = collective->next_unqueued;
        if (communicator->is_gone) {
            discard_work(&collective->work);
            continue;
        }
        collective->is_doomed = is_due(DOUBLE_FAIL_COLLECTIVE);
        communicator->is_doomed |= collective->is_doomed;
        collective->work.awaited = communicator->last;
        communicator->last = queue_work(collective->stream, &collective->work);
    }
}

/* NCCL may block in the first rank's call until the others have made theirs. */
static void check_grouping(ncclComm_t communicator, uint64_t group)
{
    for (ncclComm_t other = communicators; other; other = other->next)
        if (!other->is_gone && other->issued > communicator->issued && other->last_group != group &&
            pthread_equal(other->last_issuer, pthread_self()) &&
            strcmp(other->id.internal, communicator->id.internal) == 0)
            fault("one thread makes a collective for ranks %d and %d, and not in one group",
                  other->rank, communicator->rank);
    communicator->last_issuer = pthread_self();
    communicator->last_group = group;
}

static void *use_buffer(struct collective *collective, const void *address, size_t bytes)
{
    const char *name = name_of(collective->signature.kind);
    struct device *device = collective->communicator->device;
    if (bytes == 0)
        return NULL;
    const struct allocation *allocation = allocation_at(address);
    if (!allocation || allocation->kind != ON_DEVICE || allocation->device != device)
        fault("%s on device %d is given memory that is elsewhere", name, device->ordinal);
    if ((uintptr_t)address % size_of(collective->signature.type) != 0)
        fault("%s is given a misaligned buffer", name);
    return use_from_device(&collective->work, device, address, bytes, name);
}

static void set_buffers(struct collective *collective, const char *from, char *to)
{
    const struct ncclComm *communicator = collective->communicator;
    enum double_counter kind = collective->signature.kind;
    size_t part = collective->signature.count * size_of(collective->signature.type);
    size_t whole = part * (size_t)communicator->rank_count, own = part * (size_t)communicator->rank;
    bool is_root = communicator->rank == collective->signature.root;
    collective->part_bytes = part;
    collective->sent_bytes = kind == REDUCE_SCATTER ? whole : part;
    size_t from_bytes = kind == BROADCAST && !is_root ? 0 : collective->sent_bytes;
    size_t to_bytes = kind == REDUCE && !is_root ? 0 : kind == ALL_GATHER ? whole : part;
    collective->from = use_buffer(collective, from, from_bytes);
    collective->to = use_buffer(collective, to, to_bytes);

    uintptr_t source = (uintptr_t)from, target = (uintptr_t)to;
    bool is_in_place =
        source + (kind == REDUCE_SCATTER ? own : 0) == target + (kind == ALL_GATHER ? own : 0);
    if (from_bytes && to_bytes && source < target + to_bytes && target < source + from_bytes &&
        !is_in_place)
        fault("the buffers of %s overlap, and not as for working in place", name_of(kind));
    communicator->device->counts[DOUBLE_NCCL_BYTES] +=
        from_bytes > to_bytes ? from_bytes : to_bytes;
}

static ncclResult_t issue(struct signature signature, ncclRedOp_t operation, const void *from,
                          void *to, ncclComm_t communicator, cudaStream_t name)
{
    LOCKED;
    ncclResult_t result = check_ready(communicator);
    if (result != ncclSuccess)
        return result;
    cudaStream_t stream = stream_named(name);
    if (operation != ncclSum)
        fault("there is no NCCL reduction but the sum");
    if (stream->device != communicator->device)
        fault("%s on device %d is given a stream of device %d", name_of(signature.kind),
              communicator->device->ordinal, stream->device->ordinal);
    if (signature.root < 0 || signature.root >= communicator->rank_count)
        return nccl_refused(ncclInvalidArgument, "there is no such root");
    if (is_due(DOUBLE_FAIL_NCCL_CALL))
        return ncclSystemError;

    check_grouping(communicator, begin_group());
    struct collective *collective = zeroed(sizeof *collective);
    *collective = (struct collective){{.step = step_collective, .is_wanted = is_awaited_by_others},
                                      communicator,
                                      stream,
                                      signature,
                                      .position = communicator->issued++};
    set_buffers(collective, from, to);
    struct collective **end = &communicator->unqueued;
    while (*end)
        end = &(*end)->next_unqueued;
    *end = collective;
    communicator->device->counts[signature.kind]++;
    add_to_group(communicator);
    return end_group();
}

ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                        ncclRedOp_t operation, int root, ncclComm_t communicator,
                        cudaStream_t stream)
{
    return issue((struct signature){REDUCE, type, root, count}, operation, from, to, communicator,
                 stream);
}

ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root,
                           ncclComm_t communicator, cudaStream_t stream)
{
    return issue((struct signature){BROADCAST, type, root, count}, ncclSum, from, to, communicator,
                 stream);
}

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream)
{
    return issue((struct signature){ALL_REDUCE, type, 0, count}, operation, from, to, communicator,
                 stream);
}

ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type,
                               ncclRedOp_t operation, ncclComm_t communicator, cudaStream_t stream)
{
    return issue((struct signature){REDUCE_SCATTER, type, 0, count}, operation, from, to,
                 communicator, stream);
}

ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type,
                           ncclComm_t communicator, cudaStream_t stream)
{
    return issue((struct signature){ALL_GATHER, type, 0, count}, ncclSum, from, to, communicator,
                 stream);
}
