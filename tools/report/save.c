#include "tools/report/save.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct content {
    report_writer *writer;
    const struct run *runs;
    int count;
};

static skv_status system_failure(void)
{
    return skv_fail(SKV_ERR_SYSTEM, "%s", strerror(errno));
}

static skv_status write_in_place(const char *path, struct content content)
{
    FILE *stream = fopen(path, "w");
    if (!stream)
        return system_failure();
    skv_status status = content.writer(stream, content.runs, content.count);
    if (status == SKV_OK && (fflush(stream) != 0 || ferror(stream)))
        status = system_failure();
    if (fclose(stream) != 0 && status == SKV_OK)
        status = system_failure();
    return status;
}

static skv_status write_and_rename(const char *path, mode_t mode, struct content content)
{
    const char *slash = strrchr(path, '/');
    char *temporary;
    if (asprintf(&temporary, "%.*s.starkv-XXXXXX", slash ? (int)(slash + 1 - path) : 0, path) < 0)
        return system_failure();
    int descriptor = mkstemp(temporary);
    skv_status status = descriptor < 0 ? system_failure() : write_in_place(temporary, content);
    if (descriptor >= 0) {
        fchmod(descriptor, mode); /* some file systems have no modes */
        if (status == SKV_OK && (fsync(descriptor) != 0 || rename(temporary, path) != 0))
            status = system_failure();
        if (status != SKV_OK)
            unlink(temporary);
        close(descriptor);
    }
    free(temporary);
    return status;
}

static skv_status write_file(const char *path, struct content content)
{
    struct stat old;
    if (stat(path, &old) != 0) {
        mode_t mask = umask(0);
        umask(mask);
        return write_and_rename(path, 0666 & ~mask, content);
    }
    if (!S_ISREG(old.st_mode)) /* a pipe or a device is not to be replaced */
        return write_in_place(path, content);
    char target[PATH_MAX]; /* nor is a symbolic link */
    if (access(path, W_OK) != 0 || !realpath(path, target))
        return system_failure();
    return write_and_rename(target, old.st_mode & 0777, content);
}

skv_status save(const char *path, report_writer *writer, const struct run *runs, int count)
{
    skv_status status = write_file(path, (struct content){writer, runs, count});
    return status == SKV_OK ? SKV_OK
                            : skv_fail(status, "cannot write %s: %s", path, skv_last_error());
}
