/* starkv bench idle */
#include "examples/common/job.h"
#include "examples/common/options.h"
#include "examples/common/timing.h"
#include "examples/common/try.h"
#include "tools/commands.h"
#include "tools/record.h"

/* Lets threads that have just worked go to sleep; OpenBLAS's spin for a while after loading. */
enum {
    SETTLE_MS = 300
};

static skv_status measure_idle(const struct job *job, double seconds, bool json)
{
    /* Idleness after work is what matters: by then the connections are open. */
    TRY(job_agree(job, SKV_OK));
    sleep_ms(SETTLE_MS);

    const double wall_start = wall_ms();
    const double cpu_start = cpu_ms();
    sleep_ms(seconds * 1e3);
    double cpu_percent = 100 * (cpu_ms() - cpu_start) / (wall_ms() - wall_start);

    /* A rank that went on at once would make work for those that are still measuring. */
    sleep_ms(SETTLE_MS);
    TRY(job_max(job, &cpu_percent, 1));
    if (job->rank == 0) {
        struct record record = record_begin(json);
        record_integer(&record, "ranks", job->ranks);
        record_number(&record, "seconds", seconds);
        record_number(&record, "cpu_percent", cpu_percent);
        record_end(&record);
    }
    return SKV_OK;
}

int bench_idle_main(int argc, char **argv)
{
    const char *program = "starkv bench idle";
    bool json = false;
    double seconds = 3;
    const struct option_spec options[] = {
        {"seconds", "TIME", "how long to measure", .number = &seconds, .min = 0.01, .max = 3600},
        JSON_OPTION(&json),
        {0},
    };
    options_parse(program,
                  "Measures the share of one core that an idle runtime with a dist_sync store "
                  "uses,\non the rank that uses most.",
                  options, argc, argv);

    struct job job;
    skv_status status = job_start(&job, program, "dist_sync");
    if (status == SKV_OK)
        status = measure_idle(&job, seconds, json);
    return job_finish(&job, status);
}
