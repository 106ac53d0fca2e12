#include "examples/sparse/data.h"

#include "examples/common/try.h"
#include "examples/sparse/click_log.h"
#include "examples/sparse/libsvm.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static skv_status count_examples(const struct job *job, const struct dataset *part, int64_t *total)
{
    double count = (double)part->count;
    TRY(job_sum(job, &count, 1));
    *total = (int64_t)count;
    return SKV_OK;
}

/* ---- Files ---- */

static skv_status path_of_rank(const char *pattern, int rank, char path[PATH_MAX])
{
    size_t length = 0;
    while (*pattern && length < PATH_MAX - 1) {
        if (strncmp(pattern, RANK_PLACEHOLDER, strlen(RANK_PLACEHOLDER)) == 0) {
            length += (size_t)snprintf(path + length, PATH_MAX - length, "%d", rank);
            pattern += strlen(RANK_PLACEHOLDER);
        } else {
            path[length++] = *pattern++;
        }
    }
    if (*pattern || length >= PATH_MAX)
        return skv_fail(SKV_ERR_INVALID, "a file's name is longer than %d bytes", PATH_MAX - 1);
    path[length] = '\0';
    return SKV_OK;
}

static skv_status read_part(const struct job *job, const char *pattern, struct dataset *dataset,
                            struct classes *classes, int64_t *total)
{
    const bool shared = !strstr(pattern, RANK_PLACEHOLDER);
    const struct part part = shared ? (struct part){job->rank, job->ranks} : (struct part){0, 1};
    char path[PATH_MAX];
    struct libsvm_scan scan = {0};
    skv_status status = path_of_rank(pattern, job->rank, path);
    if (status == SKV_OK)
        status = libsvm_read(path, part, dataset, classes, &scan);
    TRY(job_share_failure(job, status, scan.line));
    /* Those with a file of their own take part too, in case the ranks' options differ. */
    TRY(libsvm_locate_failure(job_require_same(job, shared ? scan.checksum : 0, "data files"),
                              pattern, 0));
    TRY(count_examples(job, dataset, total));
    if (*total == 0)
        return skv_fail(SKV_ERR_INVALID, "%s: the file is empty: it has no examples", pattern);
    return SKV_OK;
}

/* Where a rank first met a label. The ranks exchange these as arrays of doubles. */
enum {
    SIGHTING_LINE,
    SIGHTING_RANK,
    SIGHTING_LABEL,
    SIGHTING_FIELDS
};

static int compare_sightings(const void *left, const void *right)
{
    const double *a = left;
    const double *b = right;
    const int field = a[SIGHTING_LINE] != b[SIGHTING_LINE] ? SIGHTING_LINE : SIGHTING_RANK;
    return (a[field] > b[field]) - (a[field] < b[field]);
}

/* Replaces the classes of this rank's part with those of all parts. */
static skv_status merge_classes(const struct job *job, const char *pattern, struct classes *classes)
{
    double own[2 * SIGHTING_FIELDS] = {0};
    for (int i = 0; i < classes->count; i++) {
        double *sighting = own + i * SIGHTING_FIELDS;
        sighting[SIGHTING_LINE] = (double)classes->first_lines[i];
        sighting[SIGHTING_RANK] = job->rank;
        sighting[SIGHTING_LABEL] = classes->labels[i];
    }
    skv_tensor *all = NULL;
    TRY(job_concatenate(job, own, (size_t)classes->count * SIGHTING_FIELDS, &all));
    const size_t count = (size_t)skv_tensor_elements(all) / SIGHTING_FIELDS;
    double *sighting = skv_tensor_data(all);
    qsort(sighting, count, SIGHTING_FIELDS * sizeof(double), compare_sightings);

    *classes = (struct classes){0};
    for (size_t i = 0; i < count; i++, sighting += SIGHTING_FIELDS) {
        char path[PATH_MAX];
        const int64_t line = (int64_t)sighting[SIGHTING_LINE];
        TRY(path_of_rank(pattern, (int)sighting[SIGHTING_RANK], path));
        TRY(libsvm_locate_failure(classes_note(classes, (int32_t)sighting[SIGHTING_LABEL], line),
                                  path, line));
    }
    return skv_tensor_destroy(all);
}

static skv_status read_files(const struct job *job, const struct data_source *source,
                             struct data *data)
{
    struct classes classes = {0};
    TRY(read_part(job, source->train_path, &data->train, &classes, &data->train_examples));
    TRY(merge_classes(job, source->train_path, &classes));
    if (classes.count < 2)
        return skv_fail(SKV_ERR_INVALID,
                        "%s: every label is %" PRId32 "; training needs two classes",
                        source->train_path, classes.labels[0]);
    data->positive_label = classes_positive(&classes);
    return read_part(job, source->test_path, &data->test, &classes, &data->test_examples);
}

/* ---- The click log ---- */

static skv_status write_range(struct click_range range, const char *prefix, const char *suffix)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s.%s", prefix, suffix) >= PATH_MAX)
        return skv_fail(SKV_ERR_INVALID, "a file's name is longer than %d bytes", PATH_MAX - 1);
    return click_log_write(range, path);
}

static skv_status generate(const struct job *job, const struct data_source *source,
                           struct data *data)
{
    data->positive_label = 1;
    data->train_examples = source->generated_examples;
    data->test_examples = (source->generated_examples + 3) / 4;
    const struct click_range train = {0, (uint64_t)data->train_examples};
    const struct click_range test = {train.count, (uint64_t)data->test_examples};
    if (source->write_prefix && job->rank == 0) {
        TRY(write_range(train, source->write_prefix, "train"));
        TRY(write_range(test, source->write_prefix, "test"));
    }
    const struct part part = {job->rank, job->ranks};
    TRY(click_log_generate(train, part, &data->train));
    return click_log_generate(test, part, &data->test);
}

/* ---- Either ---- */

skv_status data_load(const struct job *job, const struct data_source *source, struct data *data)
{
    *data = (struct data){0};
    if (source->train_path)
        TRY(read_files(job, source, data));
    else
        TRY(job_share_failure(job, generate(job, source, data), 0));

    /* A double holds every id exactly. */
    double maxima[] = {fmax((double)data->train.id_end, (double)data->test.id_end),
                       data->train.folded || data->test.folded};
    TRY(job_max(job, maxima, 2));
    data->features = (int64_t)fmax(maxima[0], 1);
    data->folded = maxima[1] != 0;
    return SKV_OK;
}

void data_free(struct data *data)
{
    dataset_free(&data->train);
    dataset_free(&data->test);
}
