#include "tests/double/scenes.h"

#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    RANKS = 3,
    PART = 100001, /* so that the whole takes two of the double's rounds */
    WHOLE = RANKS * PART
};

struct rank {
    ncclComm_t communicator;
    cudaStream_t stream;
    float *array;
};

static float values[WHOLE];

static void prepare(struct rank *rank, int number)
{
    rank->stream = stream_on(number);
    rank->array = memory_on(number, sizeof values);
    for (int i = 0; i < WHOLE; i++)
        values[i] = (float)(i * (number + 1));
    OK(cudaMemcpyAsync(rank->array, values, sizeof values, cudaMemcpyHostToDevice, rank->stream));
}

static void prepare_all(struct rank *ranks)
{
    ncclComm_t all[RANKS];
    OK(ncclCommInitAll(all, RANKS, NULL));
    for (int i = 0; i < RANKS; i++) {
        ranks[i].communicator = all[i];
        prepare(&ranks[i], i);
    }
}

static void expect_multiples(const struct rank *rank, int factor)
{
    OK(cudaMemcpyAsync(values, rank->array, sizeof values, cudaMemcpyDeviceToHost, rank->stream));
    OK(cudaStreamSynchronize(rank->stream));
    for (int i = 0; i < WHOLE; i++)
        EXPECT(values[i] == (float)(i * factor));
}

static ncclResult_t all_reduce(const struct rank *rank, size_t count)
{
    return ncclAllReduce(rank->array, rank->array, count, ncclFloat32, ncclSum, rank->communicator,
                         rank->stream);
}

static ncclResult_t outcome(const struct rank *rank, ncclResult_t result)
{
    while (result == ncclInProgress)
        OK(ncclCommGetAsyncError(rank->communicator, &result));
    return result;
}

static void collectives_in_one_process(void)
{
    struct rank ranks[RANKS];
    prepare_all(ranks);
    OK(ncclGroupStart());
    for (struct rank *rank = ranks; rank < ranks + RANKS; rank++) {
        OK(ncclReduce(rank->array, rank->array, WHOLE, ncclFloat32, ncclSum, 1, rank->communicator,
                      rank->stream));
        OK(ncclBroadcast(rank->array, rank->array, WHOLE, ncclFloat32, 1, rank->communicator,
                         rank->stream));
        OK(all_reduce(rank, WHOLE));
    }
    OK(ncclGroupEnd());

    cudaEvent_t event;
    OK(cudaSetDevice(0));
    OK(cudaEventCreate(&event));
    OK(cudaEventRecord(event, ranks[0].stream));
    EXPECT(cudaEventQuery(event) == cudaErrorNotReady);
    OK(cudaEventDestroy(event));
    for (int i = 0; i < RANKS; i++) {
        expect_multiples(&ranks[i], (1 + 2 + 3) * RANKS);
        OK(ncclCommDestroy(ranks[i].communicator));
    }
}

/* Rank 0 does not look at its stream until the others have ended. */
static void collectives_across_processes(void)
{
    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    int number = RANKS - 1;
    while (number > 0 && fork() != 0)
        number--;
    struct rank rank;
    prepare(&rank, number);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    EXPECT(ncclCommInitRankConfig(&rank.communicator, RANKS, id, number, &config) ==
           ncclInProgress);
    OK(outcome(&rank, ncclInProgress));
    float *own = rank.array + (size_t)number * PART;
    OK(outcome(&rank, ncclReduceScatter(rank.array, own, PART, ncclFloat32, ncclSum,
                                        rank.communicator, rank.stream)));
    OK(outcome(&rank,
               ncclAllGather(own, rank.array, PART, ncclFloat32, rank.communicator, rank.stream)));
    for (int child = 1, status; number == 0 && child < RANKS; child++)
        EXPECT(wait(&status) > 0 && status == 0);
    expect_multiples(&rank, 1 + 2 + 3);
    OK(outcome(&rank, ncclCommFinalize(rank.communicator)));
    OK(ncclCommDestroy(rank.communicator));
}

static void all_reduce_on_all(struct rank *ranks, size_t count_of_last)
{
    OK(ncclGroupStart());
    for (int i = 0; i < RANKS; i++)
        OK(all_reduce(&ranks[i], i == RANKS - 1 ? count_of_last : WHOLE));
    OK(ncclGroupEnd());
}

static void failed_collective_stalls_until_aborted(void)
{
    struct rank ranks[RANKS];
    prepare_all(ranks);
    double_control()->fail(DOUBLE_FAIL_COLLECTIVE, 1);
    all_reduce_on_all(ranks, WHOLE);
    int errors = 0;
    for (int i = 0; i < RANKS; i++) {
        for (int query = 0; query < 10; query++)
            EXPECT(cudaStreamQuery(ranks[i].stream) == cudaErrorNotReady);
        errors += outcome(&ranks[i], ncclInProgress) == ncclSystemError;
        OK(ncclCommAbort(ranks[i].communicator));
        OK(cudaStreamSynchronize(ranks[i].stream));
    }
    EXPECT(errors == 1);
}

static void ranks_differ(void)
{
    struct rank ranks[RANKS];
    prepare_all(ranks);
    all_reduce_on_all(ranks, PART);
    OK(cudaStreamSynchronize(ranks[0].stream));
}

static void ranks_not_grouped(void)
{
    struct rank ranks[RANKS];
    prepare_all(ranks);
    for (int i = 0; i < RANKS; i++)
        OK(all_reduce(&ranks[i], WHOLE));
}

static void ranks_on_one_device(void)
{
    ncclComm_t all[2];
    OK(ncclCommInitAll(all, 2, (int[]){1, 1}));
}

const struct scene nccl_scenes[] = {SCENE(collectives_in_one_process),
                                    SCENE(collectives_across_processes),
                                    SCENE(failed_collective_stalls_until_aborted),
                                    SCENE(ranks_differ),
                                    SCENE(ranks_not_grouped),
                                    SCENE(ranks_on_one_device),
                                    {0}};
