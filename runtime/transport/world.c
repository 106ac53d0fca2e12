#include "runtime/transport/world.h"

#include "runtime/guest.h"
#include "runtime/transport/launcher.h"
#include "runtime/util.h"

#include <stdlib.h>
#include <unistd.h>

#define SUSPENSION_SECONDS 0.5

/* Communicators that are in use, or that were left with requests pending. */
static atomic_int unfinished_worlds;
static pid_t initialising_process;
static atomic_bool is_exiting;

/* MPI cannot start twice, so it outlives the runtime that started it. MPI_Finalize waits for all
 * ranks with no deadline, so it is called only when they are known to be on their way. */
static void finalize_at_exit(void)
{
    is_exiting = true;
    int finalized = 0;
    MPI_Finalized(&finalized);
    if (!finalized && unfinished_worlds == 0 && getpid() == initialising_process)
        MPI_Finalize();
}

struct skv__error *skv__mpi_error(int rank, const char *function, int code)
{
    char text[MPI_MAX_ERROR_STRING] = "";
    int length = 0;
    MPI_Error_string(code, text, &length);
    return skv__error_new(SKV_ERR_COMMUNICATION, "%s failed on rank %d: %s", function, rank, text);
}

void skv__world_pause(double *start)
{
    double before = skv__now();
    struct timespec pause = skv__timespec(SKV__CLAMP((before - *start) / 16, 20e-6, 5e-3));
    nanosleep(&pause, NULL);
    double paused = skv__now() - before;
    if (paused > SUSPENSION_SECONDS)
        *start += paused;
}

static skv_status start_mpi(void)
{
    struct skv__visit visit;
    skv__visit_enter(&visit);
    int initialized = 0;
    int result = MPI_SUCCESS;
    MPI_Initialized(&initialized);
    if (!initialized) {
        int provided;
        result = MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
        initialising_process = getpid();
        if (result == MPI_SUCCESS)
            (void)atexit(finalize_at_exit);
    }
    skv__visit_leave(&visit);
    if (result != MPI_SUCCESS)
        return SKV__FAIL(SKV_ERR_COMMUNICATION, "skv_runtime_create: MPI_Init_thread failed (%d)",
                         result);
    return SKV_OK;
}

static skv_status duplicate(const char *call, MPI_Comm theirs, double timeout,
                            struct skv__world *world)
{
    /* MPI keeps this address until the request ends, which after a time-out may be never. */
    static _Thread_local MPI_Comm ours;
    MPI_Request request;
    int result = MPI_Comm_idup(theirs, &ours, &request);
    atomic_fetch_add(&unfinished_worlds, 1);
    double start = skv__now();
    for (int done = 0; result == MPI_SUCCESS; skv__world_pause(&start)) {
        result = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (done)
            break;
        if (skv__now() - start > timeout)
            return SKV__FAIL(SKV_ERR_TIMEOUT,
                             "%s: rank %d waited %g s, and not every rank of the "
                             "communicator has called it",
                             call, world->rank, timeout);
    }
    if (result != MPI_SUCCESS)
        return skv__error_report(skv__mpi_error(world->rank, "MPI_Comm_idup", result));
    world->comm = ours;
    MPI_Comm_set_errhandler(world->comm, MPI_ERRORS_RETURN);
    return SKV_OK;
}

skv_status skv__world_duplicate(const char *call, struct skv__world *world, double timeout)
{
    return duplicate(call, world->comm, timeout, world);
}

static skv_status check_mpi(MPI_Comm comm)
{
    int level = MPI_THREAD_SINGLE;
    MPI_Query_thread(&level);
    if (level < MPI_THREAD_MULTIPLE)
        return SKV__FAIL(SKV_ERR_UNSUPPORTED,
                         "skv_runtime_create: MPI runs without MPI_THREAD_MULTIPLE; ask for it "
                         "in MPI_Init_thread, or let StarKV initialise MPI");
    int is_inter = 0;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &is_inter) != MPI_SUCCESS || is_inter)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "skv_runtime_create: mpi_comm is MPI_COMM_NULL or an intercommunicator");
    return SKV_OK;
}

skv_status skv__world_join(const skv_runtime_options *settings, struct skv__world *world)
{
    *world = (struct skv__world){.comm = MPI_COMM_NULL, .ranks = 1};
    if (settings->mpi == SKV_MPI_NEVER)
        return SKV_OK;
    int initialized = 0;
    int finalized = 0;
    MPI_Initialized(&initialized);
    MPI_Finalized(&finalized);
    if (finalized)
        return SKV__FAIL(SKV_ERR_STATE, "skv_runtime_create: MPI has been finalised; pass "
                                        "SKV_MPI_NEVER to run without it");
    if (!initialized) {
        if (settings->mpi == SKV_MPI_AUTO && !settings->mpi_comm && skv__launched_ranks() == 0)
            return SKV_OK;
        skv_status status = start_mpi();
        if (status != SKV_OK)
            return status;
    }

    MPI_Comm theirs = settings->mpi_comm ? *(const MPI_Comm *)settings->mpi_comm : MPI_COMM_WORLD;
    skv_status status = check_mpi(theirs);
    if (status != SKV_OK)
        return status;
    MPI_Comm_rank(theirs, &world->rank);
    MPI_Comm_size(theirs, &world->ranks);
    return world->ranks > 1
               ? duplicate("skv_runtime_create", theirs, settings->timeout_seconds, world)
               : SKV_OK;
}

void skv__world_leave(struct skv__world *world, bool clean)
{
    if (world->comm == MPI_COMM_NULL || !clean)
        return;
    MPI_Comm_free(&world->comm);
    atomic_fetch_sub(&unfinished_worlds, 1);
    if (is_exiting) /* the caller's exit handler runs after ours */
        finalize_at_exit();
}
