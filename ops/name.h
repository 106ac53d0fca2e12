/* The names of keys. */
#ifndef SKV_OPS_NAME_H
#define SKV_OPS_NAME_H

#include <starkv/store.h>

skv_status skv__name_check(const char *call, skv_key name);

/* For search trees whose items begin with an skv_key: integers in order, then strings. */
int skv__name_compare(const void *a, const void *b);

/* The same on every rank and in every release. */
uint64_t skv__name_hash(skv_key name);

/* The room that a string name needs, its terminator included; 0 for an integer. */
size_t skv__name_bytes(skv_key name);

/* A name whose string, if it has one, is a copy in `room`. */
skv_key skv__name_copy(skv_key name, char *room);

/* `key 7` or `key "bias"`. Use as skv__key_text(name).text within one expression. */
struct skv__key_text {
    char text[272];
};

struct skv__key_text skv__key_text(skv_key name);

#endif
