/* starkv info */
#include "examples/common/job.h"
#include "examples/common/options.h"
#include "examples/common/try.h"
#include "tools/commands.h"
#include "tools/record.h"

static const char *schedule_name(skv_schedule schedule)
{
    switch (schedule) {
    case SKV_SCHEDULE_FIFO:
        return "fifo";
    case SKV_SCHEDULE_SERIAL:
        return "serial";
    default:
        return "priority";
    }
}

static skv_status print_info(const struct job *job, bool json)
{
    skv_runtime_info info = {.size = sizeof info};
    TRY(skv_runtime_describe(job->runtime, &info));
    struct record record = record_begin(json);
    record_text(&record, "version", skv_version());
    record_text(&record, "kernel_set", skv_kernel_set());
    record_integer(&record, "ranks", info.ranks);
    record_integer(&record, "workers", info.workers);
    record_text(&record, "cpus", info.cpus);
    record_text(&record, "policy", info.starpu_policy);
    record_text(&record, "schedule", schedule_name(info.schedule));
    record_number(&record, "timeout_seconds", info.timeout_seconds);
    record_end(&record);
    return SKV_OK;
}

int info_main(int argc, char **argv)
{
    const char *program = "starkv info";
    bool json = false;
    const struct option_spec options[] = {JSON_OPTION(&json), {0}};
    options_parse(program, "Starts a runtime and describes it. The workers and CPUs are rank 0's.",
                  options, argc, argv);

    struct job job;
    skv_status status = job_start(&job, program, "dist_sync");
    if (status == SKV_OK && job.rank == 0)
        status = print_info(&job, json);
    return job_finish(&job, status);
}
