/* In a build without NCCL no clique opens, so only the first function is ever called; the rest are
 * here for the linker. */
#include "config.h"

#include "runtime/device/clique.h"

const char *skv__why_no_nccl(void)
{
    return WHY_NO_NCCL;
}

struct skv__error *skv__clique_new_id(struct skv__clique_id *id)
{
    (void)id;
    return NULL;
}

struct skv__error *skv__clique_begin(const struct skv__clique_id *id, int rank, int ranks,
                                     double timeout, struct skv__clique **result)
{
    (void)id, (void)rank, (void)ranks, (void)timeout, (void)result;
    return NULL;
}

struct skv__error *skv__clique_await(struct skv__clique *clique, double seconds, bool *is_ready)
{
    (void)clique, (void)seconds;
    *is_ready = false;
    return NULL;
}

void skv__clique_close(struct skv__clique *clique)
{
    (void)clique;
}

int skv__clique_size(const struct skv__clique *clique)
{
    (void)clique;
    return 0;
}

struct skv__device *skv__clique_device(const struct skv__clique *clique, int member)
{
    (void)clique, (void)member;
    return NULL;
}

void skv__clique_add(struct skv__clique *clique, struct skv__collective collective)
{
    (void)clique, (void)collective;
}

void skv__clique_run(struct skv__clique *clique)
{
    (void)clique;
}

bool skv__clique_is_broken(const struct skv__clique *clique)
{
    (void)clique;
    return true;
}

bool skv__clique_is_stuck(const struct skv__clique *clique)
{
    (void)clique;
    return false;
}

void skv__clique_cancel(struct skv__clique *clique, struct skv__error *failure)
{
    (void)clique, (void)failure;
}
