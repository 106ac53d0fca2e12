/* Whatever befalls a save or an export, the path holds a whole file. */
#include "faults.h"
#include "training.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define TARGET PATH("disk/model")
#define PARTIAL PATH("disk/model.starkv-partial")

typedef skv_status writer(skv_store *store);

static char disk[PATH_MAX];
static const struct blob previous = {(char[]){"the previous file"}, 17};

static skv_status save(skv_store *store)
{
    return skv_save(store, TARGET, NULL);
}

static skv_status export(skv_store *store)
{
    return skv_export_safetensors(store, TARGET, NULL);
}

static void make_disk(void)
{
    CHECK(mkdir(PATH("disk"), 0700) == 0 || errno == EEXIST);
    CHECK(realpath(PATH("disk"), disk));
}

/* With values, state, residuals and rows on each rank. */
static skv_store *small_store(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, job_size() > 1 ? "dist_sync" : "local", 16 / job_size());
    skv_key_options unsliced = {.size = sizeof unsliced, .slice_bytes = SKV_UNSLICED};
    skv_tensor *rows = new_sparse_rows(runtime, SHAPE(9, 1), IDS(2, 5), NUMBERS(1, 2));
    use_optimizer(store, skv_adam(0.1));
    use_compression(store, SKV_COMPRESS_2BIT, 2);
    OK(skv_init(store, skv_key_int(0), VECTOR(runtime, 1, 2, 3), NULL));
    OK(skv_init(store, skv_key_int(1), rows, &unsliced));
    OK(skv_push(store, skv_key_int(0), VECTOR(runtime, 1, 2, 3), 0));
    OK(skv_push(store, skv_key_int(1), rows, 0));
    return store;
}

/* Empty but on rank 0. */
static struct blob written_by(writer *write, skv_store *store)
{
    OK(write(store));
    return job_rank() == 0 ? read_file(TARGET) : (struct blob){0};
}

/* Rank 0's word, for all. */
static bool share(skv_runtime *runtime, skv_store *messenger, bool word)
{
    skv_tensor *tensor = VECTOR(runtime, word);
    OK(skv_broadcast(messenger, skv_key_int(0), tensor, tensor, 0, 0));
    word = element_of(tensor, 0) != 0;
    OK(skv_delete(messenger, skv_key_int(0)));
    return word;
}

static void fail_each_call(skv_runtime *runtime, writer *write, const char *expected_ending)
{
    skv_store *store = small_store(runtime);
    skv_store *messenger = open_store(runtime, skv_store_type(store), 0);
    struct blob whole = written_by(write, store);
    char calls[1024] = "";
    for (int index = 0;; index++) {
        if (job_rank() == 0)
            write_file(TARGET, previous);
        plant_fault((struct fault){disk, index, .error = ENOSPC});
        skv_status status = write(store);
        const char *hit = lift_fault();
        set_context("call %d, %s", index, hit ? hit : "not on this rank");
        bool is_late = status == SKV_OK || strstr(skv_last_error(), "has been replaced");
        if (status != SKV_OK) {
            FAILS(SKV_ERR_SYSTEM, status);
            ERROR_MENTIONS(strerror(ENOSPC));
            ERROR_MENTIONS("disk/model");
        }
        EQUAL(share(runtime, messenger, status == SKV_OK), status == SKV_OK);
        if (job_rank() == 0)
            CHECK(file_holds(TARGET, is_late ? whole : previous) && !file_exists(PARTIAL));
        if (!share(runtime, messenger, hit != NULL))
            break;
        if (hit && (status == SKV_OK || strcmp(hit, "pwrite") != 0))
            snprintf(calls + strlen(calls), sizeof calls - strlen(calls), "%s %s; ", hit,
                     status == SKV_OK ? "passes" : (is_late ? "warns" : "fails"));
    }
    if (job_rank() == 0 && strcmp(calls, expected_ending) != 0)
        FAIL("apart from writes that failed: %s", calls);
    free(whole.data);
}

/* The file is flushed and closed before it gets its name, and then the folder is flushed. */
#define ENDING "fsync fails; close fails; rename fails; fsync warns; close passes; close passes; "

static void every_failing_call_leaves_a_whole_file(skv_runtime *runtime)
{
    make_disk();
    fail_each_call(runtime, save, ENDING);
    fail_each_call(runtime, export, "ftruncate fails; " ENDING);
}

static void short_and_interrupted_writes_go_on(skv_runtime *runtime)
{
    make_disk();
    skv_store *store = small_store(runtime);
    struct blob whole = written_by(save, store);
    write_file(TARGET, previous);
    plant_fault((struct fault){disk, 7, EINTR, .halves_writes = true});
    OK(save(store));
    CHECK(lift_fault() && file_holds(TARGET, whole));
    free(whole.data);
}

/* Here it is the kernel that refuses, in the middle of a write. */
static void every_limit_on_the_size_leaves_the_previous_file(skv_runtime *runtime)
{
    make_disk();
    skv_store *store = small_store(runtime);
    struct blob whole = written_by(save, store);
    struct rlimit usual;
    CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0 && signal(SIGXFSZ, SIG_IGN) != SIG_ERR);
    write_file(TARGET, previous);
    for (rlim_t room = 0; room < whole.length; room += 7) {
        CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){room, usual.rlim_max}) == 0);
        skv_status status = save(store);
        CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
        FAILS(SKV_ERR_SYSTEM, status);
        CHECK(file_holds(TARGET, previous) && !file_exists(PARTIAL));
    }
    free(whole.data);
}

static void die(void)
{
    raise(SIGKILL);
}

/* Whether the process was killed, as it is unless the save has fewer calls. */
static bool save_and_die_at(int index)
{
    pid_t process = fork();
    CHECK(process >= 0);
    if (process == 0) {
        skv_store *store = small_store(start_runtime(1));
        plant_fault((struct fault){disk, index, .before = die});
        OK(save(store));
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    EQUAL(waitpid(process, &status, 0), process);
    CHECK(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
    return status != 0;
}

/* A save's first call closes what the last one left, if there is that; so each starts with some. */
static void a_kill_at_every_call_leaves_a_whole_file(void)
{
    make_disk();
    CHECK(!save_and_die_at(INT_MAX));
    struct blob whole = read_file(TARGET);
    int kept = 0;
    int replaced = 0;
    for (bool was_killed = true; was_killed;) {
        set_context("call %d", kept + replaced);
        write_file(TARGET, previous);
        if (!file_exists(PARTIAL))
            write_file(PARTIAL, previous);
        was_killed = save_and_die_at(kept + replaced);
        if (file_holds(TARGET, whole))
            replaced++;
        else
            CHECK(file_holds(TARGET, previous) && ++kept && replaced == 0);
    }
    CHECK(kept > 10 && replaced > 1 && !file_exists(PARTIAL));
    free(whole.data);
}

static void signal_last_rank(int number)
{
    char process[NOTE_BYTES];
    await_note("process", job_size() - 1, process);
    CHECK(kill((pid_t)strtol(process, NULL, 10), number) == 0);
}

static void stop_last_rank(void)
{
    signal_last_rank(SIGSTOP);
}

static void a_rank_lost_in_a_save_leaves_the_previous_file(void)
{
    skv_runtime_options options = {.size = sizeof options, .workers = 1, .timeout_seconds = 2};
    skv_runtime *runtime = NULL;
    char process[NOTE_BYTES];
    snprintf(process, sizeof process, "%d", (int)getpid());
    post_note("process", process);
    make_disk();
    OK(skv_runtime_create(&options, &runtime));
    skv_store *store = small_store(runtime);
    if (job_rank() == 0)
        write_file(TARGET, previous);
    plant_fault((struct fault){disk, 0, .before = stop_last_rank});
    CHECK(save(store) != SKV_OK);
    if (job_rank() == 0) {
        ERROR_MENTIONS("rank 1");
        CHECK(lift_fault() && file_holds(TARGET, previous) && !file_exists(PARTIAL));
        signal_last_rank(SIGCONT);
    }
    (void)skv_runtime_destroy(runtime);
}

static skv_store *rival;

static void save_rival(void)
{
    FAILS(SKV_ERR_EXISTS, save(rival));
    ERROR_MENTIONS("another call is writing");
}

static void a_second_writer_is_refused(skv_runtime *runtime)
{
    make_disk();
    skv_store *store = small_store(runtime);
    struct blob whole = written_by(save, store);
    rival = open_store(runtime, "local", 0);
    write_file(TARGET, previous);
    plant_fault((struct fault){disk, 3, .before = save_rival});
    OK(save(store));
    CHECK(lift_fault() && file_holds(TARGET, whole));
    free(whole.data);
}

/* Numbers that need no account. */
enum {
    OTHER_USER = 54321,
    OTHER_GROUP = 54322
};

static void check_access(mode_t mode, uid_t owner, gid_t group)
{
    struct stat info;
    CHECK(stat(TARGET, &info) == 0);
    EQUAL(info.st_mode & 0777, mode);
    EQUAL(info.st_uid, owner);
    EQUAL(info.st_gid, group);
}

static void the_mode_and_the_owners_are_kept(skv_runtime *runtime)
{
    static const mode_t modes[] = {0660, 0600, 0444, 0400};
    make_disk();
    skv_store *store = small_store(runtime);
    umask(027);
    OK(save(store));
    struct stat old;
    CHECK(stat(TARGET, &old) == 0);
    EQUAL(old.st_mode & 0777, 0640);
    bool is_given_away = chown(TARGET, OTHER_USER, OTHER_GROUP) == 0; /* only by root */
    CHECK(stat(TARGET, &old) == 0);
    for (size_t i = 0; i < COUNT(modes); i++) {
        CHECK(chmod(TARGET, modes[i]) == 0);
        OK((i % 2 ? export : save)(store));
        check_access(modes[i], old.st_uid, old.st_gid);
    }
    if (!is_given_away)
        return;

    /* Its owner is not in its group, and so cannot keep that. */
    CHECK(chmod(TARGET, 0664) == 0 && chmod(disk, 0777) == 0 && chdir(disk) == 0);
    setfsuid(OTHER_USER);
    skv_status status = skv_save(store, "model", NULL);
    setfsuid(geteuid());
    OK(status);
    check_access(0644, OTHER_USER, getegid());
}

#define ACCESS_LIST "system.posix_acl_access"

static void the_access_list_is_kept(skv_runtime *runtime)
{
    /* Its mode reads 0640, though the file's group has no access. */
    static const struct {
        struct posix_acl_xattr_header header;
        struct posix_acl_xattr_entry entries[5];
    } list = {{POSIX_ACL_XATTR_VERSION},
              {{ACL_USER_OBJ, ACL_READ | ACL_WRITE, UINT32_MAX},
               {ACL_USER, ACL_READ, OTHER_USER},
               {ACL_GROUP_OBJ, 0, UINT32_MAX},
               {ACL_MASK, ACL_READ, UINT32_MAX},
               {ACL_OTHER, 0, UINT32_MAX}}};
    char found[sizeof list];
    make_disk();
    skv_store *store = small_store(runtime);
    write_file(TARGET, previous);
    if (setxattr(TARGET, ACCESS_LIST, &list, sizeof list, 0) != 0) {
        printf("no access lists here: %s\n", strerror(errno));
        return;
    }
    OK(save(store));
    EQUAL(getxattr(TARGET, ACCESS_LIST, found, sizeof found), sizeof list);
    CHECK(are_same((struct blob){found, sizeof found}, (struct blob){(char *)&list, sizeof list}));

    /* Nor does a file without one get its folder's. */
    CHECK(removexattr(TARGET, ACCESS_LIST) == 0);
    CHECK(setxattr(disk, "system.posix_acl_default", &list, sizeof list, 0) == 0);
    OK(save(store));
    CHECK(getxattr(TARGET, ACCESS_LIST, found, sizeof found) < 0 && errno == ENODATA);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(every_failing_call_leaves_a_whole_file, ALONE | RANKS(3)),
        RUNTIME_TEST(short_and_interrupted_writes_go_on, ALONE),
        RUNTIME_TEST(every_limit_on_the_size_leaves_the_previous_file, ALONE),
        TEST(a_kill_at_every_call_leaves_a_whole_file, ALONE),
        TEST(a_rank_lost_in_a_save_leaves_the_previous_file, RANKS(2) | ABANDONS_MPI),
        RUNTIME_TEST(a_second_writer_is_refused, ALONE),
        RUNTIME_TEST(the_mode_and_the_owners_are_kept, ALONE),
        RUNTIME_TEST(the_access_list_is_kept, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
