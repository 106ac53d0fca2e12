/* A plug-in with the keeper, and with copies of it that have one fault each. */
#include "keeper.h"

#include <unistd.h>

static skv_backend good;

static skv_status drop_the_tail(void *state, skv_request *request)
{
    skv_status status = good.pushpull(state, request);
    if (request->count > UINT16_MAX)
        memset((float *)request->output + request->count - 1, 0xff, sizeof(float));
    return status;
}

static skv_status truncate_key(void *state, skv_request *request)
{
    skv_request copy = *request;
    copy.key.number = (int32_t)copy.key.number;
    return good.pushpull(state, &copy);
}

static skv_status forget_push(void *state, skv_request *request)
{
    return request->discards_output ? SKV_OK : good.pushpull(state, request);
}

static skv_status keep_momentum(void *state, skv_request *request)
{
    skv_request copy = *request;
    copy.resets_state = 0;
    return good.pushpull(state, &copy);
}

static skv_status do_nothing(void *state, skv_request *request)
{
    (void)state;
    (void)request;
    return SKV_OK;
}

static skv_status never_complete(void *state, skv_request *request)
{
    (void)state;
    skv_request_defer(request);
    return SKV_OK;
}

static void never_end(void *state)
{
    (void)state;
    for (;;)
        pause();
}

static skv_status never_return(void *state, skv_request *request)
{
    (void)request;
    never_end(state);
    return SKV_OK;
}

static skv_status ignore_others(void *state, skv_request *request)
{
    (void)state;
    const size_t bytes = (size_t)request->count * skv_dtype_size(request->dtype);
    memset(request->output, 0, bytes);
    if (request->input)
        memcpy(request->output, request->input, bytes);
    return SKV_OK;
}

static skv_status start_unless_last(skv_backend_setup *setup, void **state)
{
    if (setup->rank == setup->ranks - 1)
        never_end(*state);
    return SKV_OK;
}

#define WITH(...) (table = good, __VA_ARGS__, &table)

skv_status starkv_plugin_init(void)
{
    good = keeper_table();
    skv_backend table;
    const skv_backend lonely = {.size = sizeof lonely,
                                .flags = SKV_BACKEND_DISTRIBUTED,
                                .broadcast = ignore_others,
                                .pushpull = ignore_others};
    bool failed = skv_backend_register("keeper", &good) ||
                  skv_backend_register("drops_the_tail", WITH(table.pushpull = drop_the_tail)) ||
                  skv_backend_register("truncates_keys", WITH(table.broadcast = table.pushpull =
                                                                  table.pull = truncate_key)) ||
                  skv_backend_register("forgets_pushes", WITH(table.pushpull = forget_push)) ||
                  skv_backend_register("never_removes", WITH(table.remove = do_nothing)) ||
                  skv_backend_register("keeps_momentum", WITH(table.pushpull = keep_momentum)) ||
                  skv_backend_register("loads_nothing", WITH(table.load = do_nothing)) ||
                  skv_backend_register("never_completes", WITH(table.pushpull = never_complete)) ||
                  skv_backend_register("never_returns", WITH(table.pushpull = never_return)) ||
                  skv_backend_register("never_ends", WITH(table.destroy = never_end)) ||
                  skv_backend_register("ignores_others", &lonely) ||
                  skv_backend_register("stalls_alone",
                                       WITH(table = lonely, table.create = start_unless_last));
    return failed ? SKV_ERR_INVALID : SKV_OK;
}
