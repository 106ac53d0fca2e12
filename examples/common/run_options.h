/* What every trainer's command line says about its store: compression, checkpoints and export. */
#ifndef EXAMPLES_COMMON_RUN_OPTIONS_H
#define EXAMPLES_COMMON_RUN_OPTIONS_H

#include "examples/common/job.h"

struct run_options {
    int64_t compression; /* an skv_compression_kind */
    const char *save;    /* null: do not */
    const char *resume;  /* likewise */
    const char *export;  /* likewise */
    int64_t stop_after;  /* epochs; 0: run to the end */
    /* The program and the options that a resumed run must repeat. */
    char identity[256];
};

extern const char *const compression_names[];

/* Rows of a table for options_parse(). */
// clang-format off
#define RUN_OPTIONS(run)                                                                           \
    {"compression", "KIND", "on the wire", .integer = &(run)->compression,                         \
     .choices = compression_names},                                                                \
    {"save", "FILE", "write a checkpoint after each epoch", .text = &(run)->save},                 \
    {"resume", "FILE", "go on from a checkpoint", .text = &(run)->resume},                         \
    {"export", "FILE", "write the final weights as safetensors", .text = &(run)->export},          \
    {"stop-after", "N", "break the run off after its Nth epoch",                                   \
     .integer = &(run)->stop_after, .min = 1, .max = 1e6}
// clang-format on

/* Sets `identity`, and adds the compression to it. */
void run_identify(struct run_options *run, const char *format, ...) SKV_PRINTF(2);

static inline int64_t run_last_epoch(const struct run_options *run, int64_t epochs)
{
    return run->stop_after > 0 && run->stop_after < epochs ? run->stop_after : epochs;
}

/* All ranks call it before they train. Fails if the files to write are plainly out of reach, and
 * sets the compression of the job's store. The 2-bit and 1-bit codes stand for steps of 1, so
 * gradients should be about that large. */
skv_status run_prepare(const struct run_options *run, const struct job *job);

/* All ranks call these, and each does nothing without its option. `store` spans the job, or
 * has the same contents on every rank. `place` is how far the run has got. */
skv_status run_save(const struct run_options *run, const struct job *job, skv_store *store,
                    int64_t place);
skv_status run_resume(const struct run_options *run, const struct job *job, skv_store *store,
                      int64_t *place);
skv_status run_export(const struct run_options *run, const struct job *job, skv_store *store);

#endif
