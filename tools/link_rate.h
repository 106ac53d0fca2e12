/* The rate of a rank's link in one direction. */
#ifndef TOOLS_LINK_RATE_H
#define TOOLS_LINK_RATE_H

#include "examples/common/job.h"

/* Gives every rank the best rate of several large transfers, each made while all other ranks are
 * idle. All ranks call it, and there must be at least two. */
skv_status link_rate_measure(const struct job *job, double *mbit);

#endif
