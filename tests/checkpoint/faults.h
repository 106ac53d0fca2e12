/* Takes the place of the C library's calls that write a file, so that a test can make one fail. */
#ifndef SKV_TESTS_CHECKPOINT_FAULTS_H
#define SKV_TESTS_CHECKPOINT_FAULTS_H

#include <stdbool.h>

struct fault {
    const char *folder; /* only this thread's calls on it and on its files count; no links in it */
    int index;          /* of the call that fails, from 0 */
    int error;          /* 0: the call works */
    void (*before)(void);
    bool halves_writes; /* every write of several bytes takes half of them */
};

void plant_fault(struct fault fault);

/* Gives the name of the call that was hit, or null if there were not so many. */
const char *lift_fault(void);

#endif
