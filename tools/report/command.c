/* starkv report */
#include "examples/common/options.h"
#include "examples/common/try.h"
#include "tools/commands.h"
#include "tools/record.h"
#include "tools/report/output.h"
#include "tools/report/save.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROGRAM "starkv report"
#define LEAST_MBIT 0.001
#define MOST_MBIT 1e8

struct request {
    const char *traces[MOST_RUNS];
    int trace_count;
    const char *page;
    const char *svg;
    bool json;
    double link_mbit;
    int64_t ranks;
};

/* Only bits: "500MB" and "1GB/s" are refused, since they may or may not mean bytes. */
static double parse_rate(const char *text)
{
    static const char *const units[] = {"", "bit", "bit/s", "bps", "b/s"};
    static const char prefixes[] = "kKmMgGtT";
    static const double factors[] = {1e-3, 1, 1e3, 1e6};
    char *end;
    double mbit = strtod(text, &end);
    end += *end == ' ';
    const char *prefix = *end ? strchr(prefixes, *end) : NULL;
    bool is_known = *end == '\0';
    if (prefix) {
        mbit *= factors[(prefix - prefixes) / 2];
        for (size_t i = 0; i < sizeof units / sizeof *units; i++)
            is_known |= strcmp(end + 1, units[i]) == 0;
    }
    if (!is_known || !(mbit >= LEAST_MBIT && mbit <= MOST_MBIT))
        usage_error(PROGRAM,
                    "--link-mbit takes a rate from 1kbit to 100Tbit, such as 500, 500M or "
                    "2.5Gbit, not '%s'",
                    text);
    return mbit;
}

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), ending_length = strlen(ending);
    return length >= ending_length && strcasecmp(text + length - ending_length, ending) == 0;
}

static bool is_same_file(const char *input, const char *output)
{
    struct stat a, b;
    if (strcmp(input, output) == 0)
        return true;
    int failed = strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &a) : stat(input, &a);
    return !failed && stat(output, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

static void check_output(const struct request *request, const char *path)
{
    if (!path)
        return;
    if (strcmp(path, "-") == 0)
        usage_error(PROGRAM, "standard output has the findings; name a file for a page or picture");
    for (int i = 0; i < request->trace_count; i++)
        if (is_same_file(request->traces[i], path))
            usage_error(PROGRAM, "writing %s would overwrite the trace", path);
    if (ends_with(path, ".json") || ends_with(path, ".json.gz"))
        usage_error(PROGRAM, "%s would get a page or picture; for JSON, use --json >FILE", path);
}

static struct request parse_request(int argc, char **argv)
{
    struct request request = {.link_mbit = NAN};
    const char *rate = NULL;
    const struct option_spec options[] = {
        {"trace", "TRACE", "a file from STARKV_TRACE, which may be gzipped; - is standard input",
         .text = &request.traces[0], .is_operand = true},
        {"second trace", "[TRACE2]", "another, to compare with the first",
         .text = &request.traces[1], .is_operand = true},
        {"output", "FILE", "also write a page that works offline; a picture if FILE ends in .svg",
         .text = &request.page, .letter = 'o'},
        {"svg", "FILE", "also write a picture of the timeline", .text = &request.svg},
        {"link-mbit", "RATE", "predict the step time at this link rate, such as 500 or 2G",
         .text = &rate},
        {"ranks", "N", "predict the step time on this many ranks", .integer = &request.ranks,
         .min = 1, .max = MOST_PREDICTED_RANKS},
        JSON_OPTION(&request.json),
        {0}};
    options_parse(PROGRAM, "Says why the steps in a trace took as long as they did.", options, argc,
                  argv);

    if (!request.traces[0])
        usage_error(PROGRAM, "name a trace. To record one, run a job with STARKV_TRACE=FILE");
    request.trace_count = request.traces[1] ? 2 : 1;
    if (request.traces[1] && !strcmp(request.traces[0], "-") && !strcmp(request.traces[1], "-"))
        usage_error(PROGRAM, "only one trace can come from standard input");
    if (rate)
        request.link_mbit = parse_rate(rate);
    if (request.page && ends_with(request.page, ".svg")) {
        if (request.svg)
            usage_error(PROGRAM, "-o and --svg both name a picture");
        request.svg = request.page;
        request.page = NULL;
    }
    if (request.page && request.svg && is_same_file(request.page, request.svg))
        usage_error(PROGRAM, "-o and --svg name the same file");
    check_output(&request, request.page);
    check_output(&request, request.svg);
    return request;
}

/* On failure there is nothing to free. */
static skv_status analyse(const struct request *request, const char *path, struct run *run)
{
    TRY(trace_read(path, &run->trace));
    skv_status status = findings_make(&run->trace, &run->findings);
    if (status == SKV_OK) {
        status = forecast_make(&run->findings, request->link_mbit, (int32_t)request->ranks,
                               &run->forecast);
        if (status == SKV_OK)
            return SKV_OK;
        findings_free(&run->findings);
    }
    skv_fail(status, "%s: %s", run->trace.path, skv_last_error());
    trace_free(&run->trace);
    return status;
}

/* The files come first, so that a reader who stops early, such as `head`, costs none of them. */
static skv_status write_report(const struct request *request, const struct run *runs)
{
    int count = request->trace_count;
    if (request->page)
        TRY(save(request->page, write_page, runs, count));
    if (request->svg)
        TRY(save(request->svg, write_svg, runs, count));
    TRY((request->json ? write_json : write_text)(stdout, runs, count));

    FILE *notes = request->json ? stderr : stdout;
    if (!request->json && (request->page || request->svg))
        putchar('\n');
    if (request->svg)
        fprintf(notes, "Picture: %s\n", request->svg);
    if (request->page)
        fprintf(notes, "Page: %s\n", request->page);
    if (fflush(stdout) != 0 || ferror(stdout))
        return skv_fail(SKV_ERR_SYSTEM, "cannot write to standard output: %s", strerror(errno));
    return SKV_OK;
}

int report_main(int argc, char **argv)
{
    const struct request request = parse_request(argc, argv);
    struct run runs[MOST_RUNS] = {0};
    int count = 0;
    skv_status status = SKV_OK;
    while (status == SKV_OK && count < request.trace_count) {
        status = analyse(&request, request.traces[count], &runs[count]);
        count += status == SKV_OK;
    }
    if (status == SKV_OK)
        status = write_report(&request, runs);
    if (status != SKV_OK)
        fprintf(stderr, PROGRAM ": %s\n", skv_last_error());
    for (int i = 0; i < count; i++) {
        forecast_free(&runs[i].forecast);
        findings_free(&runs[i].findings);
        trace_free(&runs[i].trace);
    }
    return status == SKV_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
