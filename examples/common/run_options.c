#include "examples/common/run_options.h"

#include "examples/common/try.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A checkpoint's note is text: the place, a space, and the identity. */
enum {
    NOTE_ROOM = 512
};

const char *const compression_names[] = {
    [SKV_COMPRESS_NONE] = "none",       [SKV_COMPRESS_BFLOAT16] = "bfloat16",
    [SKV_COMPRESS_FLOAT16] = "float16", [SKV_COMPRESS_2BIT] = "2bit",
    [SKV_COMPRESS_1BIT] = "1bit",       NULL};

void run_identify(struct run_options *run, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(run->identity, sizeof run->identity, format, arguments);
    va_end(arguments);
    const size_t length = strlen(run->identity);
    snprintf(run->identity + length, sizeof run->identity - length, " --compression %s",
             compression_names[run->compression]);
}

static skv_status check_writable(const char *option, const char *path)
{
    if (!path)
        return SKV_OK;
    struct stat file;
    if (stat(path, &file) == 0 && S_ISDIR(file.st_mode))
        return skv_fail(SKV_ERR_INVALID, "%s %s: that is a folder, not a file", option, path);
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *folder = dirname(copy);
    if (access(folder, W_OK | X_OK) != 0)
        return skv_fail(SKV_ERR_SYSTEM, "%s %s: cannot write in %s: %s", option, path, folder,
                        strerror(errno));
    return SKV_OK;
}

static bool same_name(const char *left, const char *right)
{
    return left && right && strcmp(left, right) == 0;
}

static skv_status check_outputs(const struct run_options *run)
{
    if (same_name(run->export, run->save) || same_name(run->export, run->resume))
        return skv_fail(SKV_ERR_INVALID, "--export %s would replace the checkpoint", run->export);
    TRY(check_writable("--save", run->save));
    return check_writable("--export", run->export);
}

skv_status run_prepare(const struct run_options *run, const struct job *job)
{
    TRY(job_share_failure(job, job->rank == 0 ? check_outputs(run) : SKV_OK, 0));
    const skv_compression_kind kind = (skv_compression_kind)run->compression;
    const skv_compression compression = skv_compression_of(kind, kind == SKV_COMPRESS_2BIT ? 1 : 0);
    return kind == SKV_COMPRESS_NONE ? SKV_OK : skv_store_set_compression(job->store, &compression);
}

skv_status run_save(const struct run_options *run, const struct job *job, skv_store *store,
                    int64_t place)
{
    if (!run->save)
        return SKV_OK;
    char note[NOTE_ROOM];
    snprintf(note, sizeof note, "%" PRId64 " %s", place, run->identity);
    const skv_save_options options = {sizeof options, note, strlen(note)};
    return job_agree(job,
                     job_writes_for(job, store) ? skv_save(store, run->save, &options) : SKV_OK);
}

skv_status run_resume(const struct run_options *run, const struct job *job, skv_store *store,
                      int64_t *place)
{
    if (!run->resume)
        return SKV_OK;
    char note[NOTE_ROOM] = "";
    const skv_load_options options = {sizeof options, .note = note, .note_room = sizeof note - 1};
    TRY(job_agree(job, skv_load(store, run->resume, &options)));
    char *identity = NULL;
    *place = strtoll(note, &identity, 10);
    if (*place < 0 || *identity++ != ' ')
        return skv_fail(SKV_ERR_MISMATCH, "%s was not saved by %s", run->resume, job->program);
    if (strcmp(identity, run->identity) != 0)
        return skv_fail(SKV_ERR_MISMATCH, "%s was saved by '%s', but this is '%s'", run->resume,
                        identity, run->identity);
    return SKV_OK;
}

skv_status run_export(const struct run_options *run, const struct job *job, skv_store *store)
{
    if (!run->export)
        return SKV_OK;
    /* A table may have 2^53 rows, so it goes as the rows in use and their ids. */
    const skv_export_options options = {sizeof options, .flags = SKV_EXPORT_STORED_ROWS};
    return job_agree(job, job_writes_for(job, store)
                              ? skv_export_safetensors(store, run->export, &options)
                              : SKV_OK);
}
