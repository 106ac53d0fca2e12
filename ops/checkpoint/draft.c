#include "ops/checkpoint/draft.h"

#include "ops/checkpoint/access.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define SUFFIX ".starkv-partial"
/* The last flush is one silent call, which must end before the other ranks time out. */
#define MOST_UNFLUSHED_BYTES (256 << 20)
#define OPEN_FLAGS (O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK)

static void cannot(const struct skv__draft *draft, const char *verb, const char *reason)
{
    skv__party_fail(draft->party, skv__error_new(SKV_ERR_SYSTEM, "%s: rank 0 cannot %s \"%s\": %s",
                                                 draft->party->call, verb, draft->path, reason));
}

static void fail_as_busy(const struct skv__draft *draft)
{
    skv__party_fail(draft->party,
                    skv__error_new(SKV_ERR_EXISTS, "%s: another call is writing \"%s\" right now",
                                   draft->party->call, draft->path));
}

static bool is_named(int descriptor, const char *name)
{
    struct stat opened;
    struct stat named;
    return fstat(descriptor, &opened) == 0 && lstat(name, &named) == 0 &&
           opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

/* Some cluster file systems have no locks; that is no reason to refuse. */
static bool claim(int descriptor, const char *name)
{
    return (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) &&
           is_named(descriptor, name);
}

static void remove_leftover(const char *partial)
{
    int descriptor = open(partial, OPEN_FLAGS);
    if (descriptor < 0 || claim(descriptor, partial))
        unlink(partial);
    if (descriptor >= 0)
        close(descriptor);
}

void skv__draft_open(struct skv__draft *draft, struct skv__party *party, const char *path)
{
    *draft = (struct skv__draft){party, path, .descriptor = -1};
    struct stat old;
    bool replaces = stat(path, &old) == 0;
    if (replaces && !S_ISREG(old.st_mode)) {
        cannot(draft, "replace", "it is not a regular file");
        return;
    }
    char *partial;
    if (asprintf(&partial, "%s" SUFFIX, path) < 0) {
        skv__party_out_of_memory(party);
        return;
    }
    remove_leftover(partial);
    int descriptor = open(partial, OPEN_FLAGS | O_CREAT | O_EXCL, replaces ? 0600 : 0666);
    if (descriptor >= 0 && claim(descriptor, partial)) {
        *draft = (struct skv__draft){party, path, partial, descriptor, .replaces = replaces};
        if (replaces) {
            draft->mode = skv__access_inherit(descriptor, path, &old);
            fchmod(descriptor, draft->mode | S_IWUSR); /* a rival opens it to see the lock */
        }
        return;
    }
    if (descriptor < 0 && errno != EEXIST)
        cannot(draft, "create", strerror(errno));
    else
        fail_as_busy(draft);
    if (descriptor >= 0)
        close(descriptor);
    free(partial);
}

void skv__draft_resize(struct skv__draft *draft, int64_t bytes)
{
    if (draft->party->failure)
        return;
    struct statvfs disk;
    bool is_known = fstatvfs(draft->descriptor, &disk) == 0 && disk.f_blocks > 0;
    if (is_known && (double)bytes > (double)disk.f_bfree * (double)disk.f_frsize) {
        char reason[128];
        snprintf(reason, sizeof reason, "it needs %" PRId64 " bytes, and the disk has %.0f free",
                 bytes, (double)disk.f_bfree * (double)disk.f_frsize);
        cannot(draft, "write", reason);
    } else if (ftruncate(draft->descriptor, bytes) != 0) {
        cannot(draft, "write", strerror(errno));
    }
}

static void flush(struct skv__draft *draft)
{
    if (!draft->party->failure && fsync(draft->descriptor) != 0)
        cannot(draft, "write", strerror(errno));
    draft->unflushed_bytes = 0;
}

void skv__draft_write(struct skv__draft *draft, int64_t offset, const void *data, size_t length)
{
    /* The other ranks are waiting, and do not time out while we advance. */
    atomic_fetch_add(&draft->party->store->runtime->activity, 1);
    for (size_t done = 0; done < length && !draft->party->failure;) {
        ssize_t written = pwrite(draft->descriptor, (const char *)data + done, length - done,
                                 offset + (int64_t)done);
        if (written > 0)
            done += (size_t)written;
        else if (written == 0 || errno != EINTR)
            cannot(draft, "write", strerror(written == 0 ? EIO : errno));
    }
    draft->unflushed_bytes += length;
    if (draft->unflushed_bytes > MOST_UNFLUSHED_BYTES)
        flush(draft);
}

/* Some network file systems send the data, and report a failure, only at a close. Closing a
 * duplicate does that too, and keeps the lock. */
static void check_close(const struct skv__draft *draft)
{
    int duplicate = fcntl(draft->descriptor, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0 || (close(duplicate) != 0 && errno != EINTR))
        cannot(draft, "write", strerror(errno));
}

/* Makes the new name last. Not every folder can be read, nor every file system do this. */
static void sync_folder(const struct skv__draft *draft, const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return;
    if (fsync(descriptor) != 0 && errno != EINVAL)
        skv__party_fail(draft->party,
                        skv__error_new(SKV_ERR_SYSTEM,
                                       "%s: \"%s\" has been replaced, but a power cut may undo "
                                       "that: rank 0 cannot flush its folder: %s",
                                       draft->party->call, draft->path, strerror(errno)));
    close(descriptor);
}

void skv__draft_close(struct skv__draft *draft)
{
    if (!draft->partial)
        return;
    const struct skv__party *party = draft->party;
    if (draft->replaces)
        fchmod(draft->descriptor, draft->mode); /* not every file system has modes */
    flush(draft);
    if (!party->failure)
        check_close(draft);
    /* Without locks, another writer may have taken it for a leftover. */
    bool is_ours = is_named(draft->descriptor, draft->partial);
    if (!is_ours)
        cannot(draft, "write", "something else has removed the partial file");
    if (!party->failure && rename(draft->partial, draft->path) != 0)
        cannot(draft, "replace", strerror(errno));
    if (!party->failure)
        sync_folder(draft, dirname(draft->partial));
    else if (is_ours)
        unlink(draft->partial);
    close(draft->descriptor);
    free(draft->partial);
    draft->partial = NULL;
}
