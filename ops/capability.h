/* What a store can do beyond broadcast and pushpull. */
#ifndef SKV_OPS_CAPABILITY_H
#define SKV_OPS_CAPABILITY_H

#include <starkv/optimizer.h>

struct skv__group;

enum skv__capability {
    SKV__CAN_SUM,
    SKV__CAN_PULL,
    SKV__CAN_OPTIMIZE,
    SKV__CAN_RUN_UPDATERS,
    SKV__CAN_STEP,
    SKV__CAN_USE_ROWS,
    SKV__CAN_COMPRESS,
    SKV__CAN_CLIP,
    SKV__CAN_CHECKPOINT,
    SKV__CAN_MEET,
    SKV__CAN_LEAVE,
    SKV__CAN_REACH_STATE,
    SKV__CAPABILITIES
};

bool skv__is_capable(const skv_store *store, enum skv__capability capability);

/* Refuses `call`, with the reason, if the store lacks the capability. */
skv_status skv__require(const char *call, const skv_store *store, enum skv__capability capability);

/* The same for one optimizer, and for all that a call does to one key. */
skv_status skv__require_optimizer(const char *call, const skv_store *store,
                                  const skv_optimizer *optimizer);
skv_status skv__require_for_group(const skv_store *store, const struct skv__group *group);

#endif
