#include "graph/text.h"

#include "runtime/tensor.h"

#include <stdio.h>

#define SHOWN_BYTES 120

struct skv__graph_text skv__quoted(const char *name)
{
    struct skv__graph_text result;
    snprintf(result.text, sizeof result.text, "\"%.*s%s\"", SHOWN_BYTES, name,
             strnlen(name, SHOWN_BYTES + 1) > SHOWN_BYTES ? "..." : "");
    return result;
}

static struct skv__graph_text joined(const char *first, const char *second, const char *third)
{
    struct skv__graph_text result = {""};
    skv__append(result.text, sizeof result.text, "%s %s%s", first, second, third);
    return result;
}

struct skv__graph_text skv__node_text(const struct skv__node *node)
{
    if (node->parameter)
        return joined("the row pull of", skv__key_text(node->parameter->name).text, "");
    return joined("node", skv__quoted(node->task.name).text, "");
}

struct skv__graph_text skv__variable_text(const struct skv__variable *variable)
{
    if (variable->name)
        return joined("tensor", skv__quoted(variable->name).text, "");
    if (variable->parameter)
        return joined("the value of", skv__key_text(variable->parameter->name).text, "");
    return joined("an unnamed", skv__shape_text(&variable->tensor->shape).text, " tensor");
}
