/* Callers that initialise MPI themselves. */
#include "fixtures.h"

#include <mpi.h>

static void start_mpi(int thread_level)
{
    int provided = 0;
    EQUAL(MPI_Init_thread(NULL, NULL, thread_level, &provided), MPI_SUCCESS);
    if (provided != thread_level) {
        MPI_Finalize();
        skip_test("this MPI does not give the thread level that was asked for");
    }
}

static void check_sum_of_ranks(skv_runtime *runtime, int expected)
{
    skv_store *store = open_store(runtime, "dist_sync", 8);
    skv_tensor *tensor = new_filled(runtime, 9, job_rank());
    OK(skv_init(store, skv_key_int(0), tensor, NULL));
    OK(skv_pushpull(store, skv_key_int(0), tensor, NULL, 0));
    HOLDS_ONLY(tensor, expected);
}

static void each_half_of_a_split_job_is_a_job(void)
{
    MPI_Comm half;
    start_mpi(MPI_THREAD_MULTIPLE);
    MPI_Comm_split(MPI_COMM_WORLD, job_rank() % 2, -job_rank(), &half);
    skv_runtime_options options = {.size = sizeof options, .workers = 1, .mpi_comm = &half};
    skv_runtime *runtime = NULL;
    OK(skv_runtime_create(&options, &runtime));
    MPI_Comm_free(&half);
    EQUAL(describe_runtime(runtime).ranks, 2);
    EQUAL(describe_runtime(runtime).rank, job_rank() < 2 ? 1 : 0);
    check_sum_of_ranks(runtime, job_rank() % 2 ? 1 + 3 : 0 + 2);
    OK(skv_runtime_destroy(runtime));
    EQUAL(MPI_Finalize(), MPI_SUCCESS);
}

static void the_callers_messages_are_left_alone(void)
{
    int received = -1;
    int sent = 100 + job_rank();
    MPI_Request request;
    MPI_Errhandler handler;
    start_mpi(MPI_THREAD_MULTIPLE);
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
    skv_runtime *runtime = start_runtime(1);
    check_sum_of_ranks(runtime, 1);
    MPI_Send(&sent, 1, MPI_INT, 1 - job_rank(), 0, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EQUAL(received, 101 - job_rank());
    OK(skv_runtime_destroy(runtime));

    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
    EQUAL(MPI_Finalize(), MPI_SUCCESS);
}

static void mpi_without_thread_multiple_is_refused(void)
{
    skv_runtime *runtime = NULL;
    start_mpi(MPI_THREAD_FUNNELED);
    CHECK(skv_runtime_create(NULL, &runtime) != SKV_OK);
    ERROR_MENTIONS("MPI_THREAD_MULTIPLE");
    EQUAL(MPI_Finalize(), MPI_SUCCESS);
}

static void a_null_communicator_and_a_finalised_mpi_are_refused(void)
{
    MPI_Comm null = MPI_COMM_NULL;
    skv_runtime_options options = {.size = sizeof options, .mpi_comm = &null};
    skv_runtime *runtime = NULL;
    start_mpi(MPI_THREAD_MULTIPLE);
    INVALID(skv_runtime_create(&options, &runtime));
    EQUAL(MPI_Finalize(), MPI_SUCCESS);
    options = (skv_runtime_options){.size = sizeof options, .mpi = SKV_MPI_ALWAYS};
    FAILS(SKV_ERR_STATE, skv_runtime_create(&options, &runtime));
}

static void mpi_is_not_started_without_a_launcher(skv_runtime *runtime)
{
    int initialised = 1;
    check_sum_of_ranks(runtime, 0);
    MPI_Initialized(&initialised);
    CHECK(!initialised);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        TEST(each_half_of_a_split_job_is_a_job, RANKS(4)),
        TEST(the_callers_messages_are_left_alone, RANKS(2)),
        TEST(mpi_without_thread_multiple_is_refused, RANKS(2)),
        TEST(a_null_communicator_and_a_finalised_mpi_are_refused, RANKS(1)),
        RUNTIME_TEST(mpi_is_not_started_without_a_launcher, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
