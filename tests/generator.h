/* Shared by the files that generate programs. */
#ifndef SKV_TESTS_GENERATOR_H
#define SKV_TESTS_GENERATOR_H

#include "program.h"
#include "random.h"

/* What the generator must know in order to write valid calls only. */
struct generator {
    struct random random;
    struct program *program;
    size_t largest_key_bytes;
    /* If so, no optimizer decays every row, which such keys would refuse. */
    bool has_initializers;
    bool in_step;
    unsigned absent_ranks;
    struct rule store_rule;
    struct key_state {
        bool exists;
        bool in_step;
        int like_tensor;
        struct rule own_rule;
    } keys[KEYS];
};

enum key_filter {
    EXISTING,
    MISSING,
    ANY
};

/* From one to `most` different keys, or none if there is no such key. */
int choose_keys(struct generator *generator, enum key_filter filter, int most, int *keys);
const struct layout *layout_of_key(const struct generator *generator, int key);
bool is_integer_key(const struct generator *generator, int key);

/* Each gives false if the operation is not possible now. */
bool generate_set_rule(struct generator *generator, struct operation *operation);
bool generate_hyperparameters(struct generator *generator, struct operation *operation);
bool generate_learning_rate(struct generator *generator, struct operation *operation);
bool generate_gradient_options(struct generator *generator, struct operation *operation);
bool generate_compression(struct generator *generator, struct operation *operation);

void choose_commit_options(struct generator *generator, struct operation *operation);

#endif
