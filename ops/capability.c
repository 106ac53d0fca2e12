#include "ops/capability.h"

#include "ops/store.h"

skv_status skv__require(const char *call, const skv_store *store, enum skv__capability capability)
{
    const char *reason = NULL;
    if (capability == SKV__CAN_STEP && store->type->asynchronous)
        reason = "applies each push on arrival, and has no steps";
    if (capability == SKV__CAN_COMPRESS && store->type->uses_nccl)
        reason = "leaves its sums to NCCL, which cannot add compressed values in float32";
    return reason ? SKV__FAIL(SKV_ERR_UNSUPPORTED, "%s: a \"%s\" store %s", call, store->type->name,
                              reason)
                  : SKV_OK;
}
