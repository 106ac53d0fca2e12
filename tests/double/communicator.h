/* What the parts of the double's NCCL share. */
#ifndef SKV_TESTS_DOUBLE_COMMUNICATOR_H
#define SKV_TESTS_DOUBLE_COMMUNICATOR_H

#include "tests/double/double.h"

#include <nccl.h>
#include <stdatomic.h>

enum {
    ROUND_BYTES = 1 << 20
};

/* What all ranks must agree on. `count` is NCCL's argument. */
struct signature {
    enum double_counter kind;
    ncclDataType_t type;
    int root;
    size_t count;
};

struct mailbox {
    struct signature signature;
    _Alignas(8) char bytes[ROUND_BYTES];
};

/* A rank's part of the memory that the ranks share, whether or not they are in one process.
 *
 * A collective takes rounds. In each, a rank fills a mailbox, waits until all have, and reads. Two
 * boxes are enough, since a rank that has posted one round has read the one before. */
struct seat {
    atomic_int rank_count; /* 0 until it is taken */
    int physical_device;
    atomic_uint_least64_t posted;
    struct mailbox boxes[2];
};

/* Never freed, so that a late use is seen. */
struct ncclComm {
    ncclUniqueId id;
    int rank, rank_count;
    struct device *device;
    struct seat *seats;
    bool is_blocking, has_met, is_finalized, is_gone;
    bool is_doomed; /* ncclCommGetAsyncError is to find an error */
    ncclResult_t error;
    int polls_left; /* of ncclCommGetAsyncError, before the last call can be over */
    double busy_since;

    uint64_t issued, completed;
    struct point last;
    struct collective *unqueued; /* until its group ends, or the last call is over */
    pthread_t last_issuer;
    uint64_t last_group;
    bool is_in_group;
    struct ncclComm *next_in_group, *next;
};

/* nccl_communicator.c */
extern ncclComm_t communicators;
/* Complains, and keeps the text for ncclGetLastError. */
ncclResult_t nccl_refused(ncclResult_t result, const char *why);
/* Whether a new call may use it. */
ncclResult_t check_ready(ncclComm_t communicator);
/* A number for the thread's outermost group, which begin_group() opens if there is none. */
uint64_t begin_group(void);
void add_to_group(ncclComm_t communicator);
ncclResult_t end_group(void);

/* nccl_collective.c */
void queue_collectives(ncclComm_t communicator);

#endif
