/* The checks of `starkv conform`. Each gets a trial with a fresh store. */
#ifndef TOOLS_CONFORM_CHECKS_H
#define TOOLS_CONFORM_CHECKS_H

#include "tools/conform/trial.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])

enum {
    SMALL = 37 /* elements of a key whose size does not matter */
};

/* required.c: what broadcast and pushpull must do. */
void check_broadcast(struct trial *trial);
void check_sum(struct trial *trial);
void check_types(struct trial *trial);
void check_sizes(struct trial *trial);
void check_keys(struct trial *trial);
void check_orders(struct trial *trial);
void check_rounds(struct trial *trial);
void check_absence(struct trial *trial);
void check_mean(struct trial *trial);
void check_stores(struct trial *trial);

/* optional.c: the rest of the table. */
void check_pull(struct trial *trial);
void check_delete(struct trial *trial);
void check_barrier(struct trial *trial);
void check_optimizers(struct trial *trial);
void check_checkpoint(struct trial *trial);

#endif
