/* Whole files in memory, for the tests of checkpoints. */
#ifndef SKV_TESTS_CHECKPOINT_FILES_H
#define SKV_TESTS_CHECKPOINT_FILES_H

#include "tests/gradient_fixtures.h"

#include <limits.h>

/* All zeros is an empty one. The caller frees `data`. */
struct blob {
    char *data;
    size_t length;
};

void append_to(struct blob *blob, const void *data, size_t length);
bool are_same(struct blob left, struct blob right);

struct path {
    char text[PATH_MAX];
};

struct path path_in_job(const char *name);
/* Lasts until the end of the statement. */
#define PATH(name) path_in_job(name).text

struct blob read_file(const char *path);
void write_file(const char *path, struct blob blob);
bool file_holds(const char *path, struct blob blob);
bool file_exists(const char *path);

#define LOAD_OPTIONS(...) (&(skv_load_options){.size = sizeof(skv_load_options), __VA_ARGS__})
#define SAVE_OPTIONS(...) (&(skv_save_options){.size = sizeof(skv_save_options), __VA_ARGS__})
#define EXPORT_OPTIONS(...) (&(skv_export_options){.size = sizeof(skv_export_options), __VA_ARGS__})

#endif
