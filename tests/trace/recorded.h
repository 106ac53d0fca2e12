/* Looking into a trace file with a JSON parser alone. Whatever is not found fails the test. */
#ifndef SKV_TESTS_TRACE_RECORDED_H
#define SKV_TESTS_TRACE_RECORDED_H

#include <stddef.h>
#include <yajl/yajl_tree.h>

/* A path in the job's folder, valid until the next call. */
const char *in_job_folder(const char *name);

/* Frees the trace that it gave before. */
void load_trace(const char *name);

size_t count_events(int rank, const char *name);
/* The nth in the file, from 0. Events of one track are in order of time. */
yajl_val nth_event(int rank, const char *name, size_t index);
yajl_val only_event(int rank, const char *name);
yajl_val event_after(yajl_val event);

/* A field of the event, or else of its arguments. */
yajl_val field_of(yajl_val event, const char *name); /* null if there is none */
double number_of(yajl_val event, const char *name);
const char *text_of(yajl_val event, const char *name);
double end_of(yajl_val event);
int needs(yajl_val event, yajl_val earlier);

#endif
