/* LIBSVM text, plain or gzip. Each line that is not blank or a comment is one example:
 *
 *     label [qid:N] index:value index:value ... [# comment]
 *
 * A label is a whole number, in any decimal spelling. Indices run from 0 to 2^64 - 1, in any order;
 * the values of a repeated one add up. Numbers have a decimal point whatever the locale. */
#ifndef EXAMPLES_SPARSE_LIBSVM_H
#define EXAMPLES_SPARSE_LIBSVM_H

#include "examples/sparse/classes.h"
#include "examples/sparse/dataset.h"

struct libsvm_scan {
    int64_t line;      /* where reading stopped; 0 if the file as a whole was refused */
    uint32_t checksum; /* of the examples of all parts */
};

/* Adds one part's examples to `dataset`, and their labels to `classes`. Other parts' examples are
 * not parsed. A file may have no examples. */
skv_status libsvm_read(const char *path, struct part part, struct dataset *dataset,
                       struct classes *classes, struct libsvm_scan *scan);

/* Puts "PATH:LINE: ", or "PATH: " for line 0, before the last failure's message. */
skv_status libsvm_locate_failure(skv_status status, const char *path, int64_t line);

#endif
