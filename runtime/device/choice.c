#include "runtime/device/choice.h"

#include "runtime/device/driver.h"
#include "runtime/error.h"
#include "runtime/util.h"

#include <ctype.h>
#include <strings.h>

#define REFUSE(status, choice, format, ...)                                                        \
    SKV__FAIL(status, "skv_runtime_create: \"%s\" (devices or STARKV_DEVICES) " format,            \
              (choice)->text, __VA_ARGS__)

static const char *const kind_names[] = {
    [SKV_DEVICE_CUDA] = "CUDA", [SKV_DEVICE_OPENCL] = "OpenCL"};

/* StarPU looks for OpenCL devices once in a process. */
static bool opencl_was_missed;
static bool opencl_was_seen;

static skv_status parse_ordinals(const char *list, struct skv__device_choice *choice)
{
    for (char *end;; list = end + 1) {
        unsigned long ordinal = strtoul(list, &end, 10);
        if (!isdigit((unsigned char)*list) || (*end && *end != ',') || ordinal > INT16_MAX ||
            choice->count == STARPU_NMAXWORKERS)
            return REFUSE(SKV_ERR_INVALID, choice, "%s", "needs device numbers, as in cuda:0,2");
        for (int i = 0; i < choice->count; i++)
            if (choice->ordinals[i] == ordinal)
                return REFUSE(SKV_ERR_INVALID, choice, "names device %lu twice", ordinal);
        choice->ordinals[choice->count++] = (unsigned)ordinal;
        if (!*end)
            return SKV_OK;
    }
}

skv_status skv__choice_parse(const char *text, struct skv__device_choice *choice)
{
    bool is_auto = strcasecmp(text, "auto") == 0;
    *choice = (struct skv__device_choice){text, is_auto ? SKV_DEVICE_CUDA : 0, is_auto, 0, {0}};
    if (is_auto || strcasecmp(text, "none") == 0)
        return SKV_OK;
    size_t length = strcspn(text, ":");
    for (size_t kind = SKV_DEVICE_CUDA; kind < SKV__COUNT(kind_names); kind++)
        if (length == strlen(kind_names[kind]) && strncasecmp(text, kind_names[kind], length) == 0)
            choice->kind = (skv_device_kind)kind;
    if (!choice->kind)
        return REFUSE(SKV_ERR_INVALID, choice, "%s",
                      "must be auto, none, cuda or opencl; the last two may go on as in cuda:0,2");
    if (skv__why_not_built(choice->kind))
        return REFUSE(SKV_ERR_UNSUPPORTED, choice,
                      "asks for %s, but StarKV was built without it: %s", kind_names[choice->kind],
                      skv__why_not_built(choice->kind));
    return text[length] ? parse_ordinals(text + length + 1, choice) : SKV_OK;
}

static int count_cuda(const char **why_none)
{
    const struct skv__driver *driver = skv__driver_of(SKV_DEVICE_CUDA);
    return driver ? driver->count(why_none) : 0;
}

/* StarPU counts them, wanted or not. CPU devices serve where there are no others. */
static int count_opencl(bool is_wanted, struct skv__visit *visit, const char **why_none)
{
    const struct skv__driver *driver = skv__driver_of(SKV_DEVICE_OPENCL);
    if (!driver)
        return 0;
    if (opencl_was_missed) {
        *why_none = "StarPU looks only once, and found none for an earlier runtime of this "
                    "process; set STARPU_OPENCL_ON_CPUS=1 to keep CPU devices usable";
        return 0;
    }
    int count = driver->count(why_none);
    if (count == 0 && (is_wanted || opencl_was_seen)) {
        skv__visit_default(visit, "STARPU_OPENCL_ON_CPUS", "1");
        count = driver->count(why_none);
    }
    opencl_was_missed = count == 0 && !is_wanted;
    opencl_was_seen |= count > 0;
    return count;
}

/* Neighbouring GPUs tend to share a switch, so each rank takes a run of them. */
static void take_share(struct skv__device_choice *choice, int visible, int position, int ranks)
{
    int first = visible < ranks ? position % visible : visible * position / ranks;
    int end = visible < ranks ? first + 1 : visible * (position + 1) / ranks;
    for (int ordinal = first; ordinal < end; ordinal++)
        choice->ordinals[choice->count++] = (unsigned)ordinal;
}

static skv_status resolve(struct skv__device_choice *choice, const struct skv__placement *placement,
                          int visible, const char *why_none)
{
    const char *kind = kind_names[choice->kind];
    if (visible == 0)
        return choice->is_optional ? SKV_OK
                                   : REFUSE(SKV_ERR_UNSUPPORTED, choice,
                                            "asks for %s, but there is none: %s", kind, why_none);
    for (int i = 0; i < choice->count; i++)
        if (choice->ordinals[i] >= (unsigned)visible)
            return REFUSE(SKV_ERR_UNSUPPORTED, choice,
                          "asks for %s device %u, but StarPU sees only %d", kind,
                          choice->ordinals[i], visible);
    if (choice->count == 0 && choice->kind == SKV_DEVICE_CUDA)
        take_share(choice, visible, placement->gpu_position, placement->gpu_ranks);
    else if (choice->count == 0)
        take_share(choice, visible, 0, 1);
    if (choice->count >= STARPU_MAXNODES)
        return REFUSE(SKV_ERR_UNSUPPORTED, choice,
                      "makes %d devices, but this StarPU has memory nodes for only %d",
                      choice->count, STARPU_MAXNODES - 1);
    return SKV_OK;
}

struct trial {
    const struct skv__device_choice *choice;
    struct skv__device gpu; /* the last that was tried */
    const char *problem;
};

static void *open_each_gpu(void *argument)
{
    struct trial *trial = argument;
    const struct skv__driver *driver = skv__driver_of(SKV_DEVICE_CUDA);
    for (int i = 0; i < trial->choice->count && !trial->problem; i++) {
        trial->gpu.ordinal = (int)trial->choice->ordinals[i];
        int before = SKV__NO_DEVICE_ENTERED;
        void *stream;
        trial->problem = driver->enter(&trial->gpu, &before);
        if (!trial->problem && !(trial->problem = driver->open_stream(&trial->gpu, &stream)))
            driver->close_stream(&trial->gpu, stream);
    }
    return NULL;
}

/* StarPU would end the process on a GPU that is full, or that another has for itself. A thread of
 * our own leaves the caller's current device alone. */
static skv_status try_gpus(const struct skv__device_choice *choice)
{
    struct trial trial = {choice, .problem = NULL};
    pthread_t thread;
    if (skv__start_thread(&thread, open_each_gpu, &trial) != 0)
        return SKV__FAIL(SKV_ERR_SYSTEM, "skv_runtime_create: cannot start a thread");
    pthread_join(thread, NULL);
    return trial.problem
               ? REFUSE(SKV_ERR_SYSTEM, choice, "includes CUDA device %d, which cannot be used: %s",
                        trial.gpu.ordinal, trial.problem)
               : SKV_OK;
}

skv_status skv__choice_apply(const struct skv__device_choice *choice,
                             const struct skv__placement *placement, struct skv__visit *visit,
                             struct starpu_conf *conf, int visible[SKV_DEVICE_OPENCL + 1])
{
    const char *why_none[SKV_DEVICE_OPENCL + 1] = {NULL};
    visible[SKV_DEVICE_CUDA] = count_cuda(&why_none[SKV_DEVICE_CUDA]);
    visible[SKV_DEVICE_OPENCL] =
        count_opencl(choice->kind == SKV_DEVICE_OPENCL, visit, &why_none[SKV_DEVICE_OPENCL]);
    struct skv__device_choice chosen = *choice;
    skv_status status =
        chosen.kind ? resolve(&chosen, placement, visible[chosen.kind], why_none[chosen.kind])
                    : SKV_OK;
    bool is_cuda = chosen.kind == SKV_DEVICE_CUDA;
    if (status == SKV_OK && is_cuda && chosen.count > 0)
        status = try_gpus(&chosen);
    if (status != SKV_OK)
        return status;

    skv__visit_set(visit, "STARPU_WORKERS_CUDAID", NULL);
    skv__visit_set(visit, "STARPU_WORKERS_OPENCLID", NULL);
    conf->ncuda = is_cuda ? chosen.count : 0;
    conf->nopencl = is_cuda ? 0 : chosen.count;
    conf->use_explicit_workers_cuda_gpuid = conf->ncuda > 0;
    conf->use_explicit_workers_opencl_gpuid = conf->nopencl > 0;
    for (int i = 0; i < STARPU_NMAXWORKERS && chosen.count > 0; i++)
        (is_cuda ? conf->workers_cuda_gpuid : conf->workers_opencl_gpuid)[i] =
            chosen.ordinals[i % chosen.count];
    return SKV_OK;
}

static bool is_running(skv_device_kind kind, const unsigned *ordinal)
{
    for (int i = 0; i < skv__device_count(); i++)
        if (skv__device_at(i)->kind == kind &&
            (!ordinal || (unsigned)skv__device_at(i)->ordinal == *ordinal))
            return true;
    return false;
}

skv_status skv__choice_check_running(const struct skv__device_choice *choice)
{
    if (!choice->kind || choice->is_optional)
        return SKV_OK;
    bool has_all = is_running(choice->kind, NULL);
    for (int i = 0; i < choice->count; i++)
        has_all &= is_running(choice->kind, &choice->ordinals[i]);
    return has_all ? SKV_OK
                   : REFUSE(SKV_ERR_UNSUPPORTED, choice,
                            "asks for a %s device that the running StarPU has no worker for",
                            kind_names[choice->kind]);
}
