/* The types of store, by name. */
#include "ops/backend.h"

#include "ops/sharded/sharded.h"
#include "runtime/util.h"

static const struct skv__store_type types[] = {
    {"local", "local", &skv__sharded_backend, .distributed = false},
    {"local_update_cpu", "local", &skv__sharded_backend, .distributed = false},
    {"local_allreduce_cpu", "local", &skv__sharded_backend, .distributed = false},
    {"device", "device", &skv__sharded_backend, .distributed = false, .on_devices = true},
    {"local_allreduce_device", "device", &skv__sharded_backend, .distributed = false,
     .on_devices = true},
    {"nccl", "nccl", &skv__sharded_backend, .distributed = false, .on_devices = true,
     .uses_nccl = true},
    {"dist_sync", "dist_sync", &skv__sharded_backend, .distributed = true},
    {"dist", "dist_sync", &skv__sharded_backend, .distributed = true},
    {"dist_device_sync", "dist_device_sync", &skv__sharded_backend, .distributed = true,
     .on_devices = true},
    {"dist_sync_device", "dist_device_sync", &skv__sharded_backend, .distributed = true,
     .on_devices = true},
    {"dist_nccl", "dist_nccl", &skv__sharded_backend, .distributed = true, .on_devices = true,
     .uses_nccl = true},
    {"dist_async", "dist_async", &skv__sharded_backend, true, .asynchronous = true},
    {"dist_async_device", "dist_async", &skv__sharded_backend, true, .asynchronous = true,
     .on_devices = true},
    {"dist_device_async", "dist_async", &skv__sharded_backend, true, .asynchronous = true,
     .on_devices = true},
};

/* strcasecmp() follows the locale, in some of which "I" is not the capital of "i". */
static bool is_spelling_of(const char *given, const char *name)
{
    for (; *name; given++, name++)
        if (*given != *name && !(*name >= 'a' && *name <= 'z' && *given == *name - 'a' + 'A'))
            return false;
    return !*given;
}

skv_status skv__store_type_find(const char *call, const char *name,
                                const struct skv__store_type **type)
{
    char known[512] = "";
    for (size_t i = 0; i < SKV__COUNT(types); i++) {
        if (is_spelling_of(name, types[i].name)) {
            *type = &types[i];
            return SKV_OK;
        }
        skv__append(known, sizeof known, "%s%s", i ? ", " : "", types[i].name);
    }
    return SKV__FAIL(SKV_ERR_INVALID, "%s: \"%.200s\" is not a type of store; these are: %s", call,
                     name, known);
}
