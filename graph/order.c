/* From who writes and reads each tensor to the edges, and from those to an order. */
#include "graph/text.h"
#include "runtime/util.h"

/* A cycle's path is cut where it passes this, which leaves room for two more hops and the rest. */
#define CYCLE_TEXT_BYTES 800

/* ---- Edges ---- */

static skv_status refuse_use(const char *call, const struct skv__node *node, const char *verb,
                             const struct skv__variable *variable, const char *reason)
{
    return SKV__FAIL(SKV_ERR_INVALID, "%s: %s %s %s, %s", call, skv__node_text(node).text, verb,
                     skv__variable_text(variable).text, reason);
}

static skv_status check_writer(const char *call, const struct skv__node *node,
                               const struct skv__variable *variable)
{
    if (variable->parameter && !node->parameter)
        return SKV__FAIL(SKV_ERR_INVALID, "%s: %s writes the value of %s, which only StarKV may",
                         call, skv__node_text(node).text,
                         skv__key_text(variable->parameter->name).text);
    return SKV_OK;
}

static skv_status link_write(const char *call, struct skv__node *node, struct skv__link *link)
{
    struct skv__variable *variable = link->variable;
    if (variable->is_input)
        return refuse_use(call, node, "overwrites", variable,
                          "which is an input; state that lasts across steps needs SKV_READ_WRITE");
    if (variable->last_writer)
        return SKV__FAIL(SKV_ERR_INVALID,
                         "%s: %s and %s both write %s; give each its own tensor, or the second "
                         "SKV_READ_WRITE",
                         call, skv__node_text(variable->last_writer).text,
                         skv__node_text(node).text, skv__variable_text(variable).text);
    return SKV_OK;
}

static skv_status link_read(const char *call, struct skv__node *node, struct skv__link *link)
{
    struct skv__variable *variable = link->variable;
    link->source = variable->last_writer;
    if (!link->source && !variable->is_input && !variable->parameter)
        return refuse_use(call, node, link->access == SKV_READ ? "reads" : "changes", variable,
                          "which no node writes; if it has its contents before the step, declare "
                          "it with skv_graph_add_input()");
    return SKV_OK;
}

/* Makes the links of one kind of access, in the order of declaration. */
static skv_status link_all(const char *call, skv_graph *graph, skv_access access)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        struct skv__node *node = graph->nodes[i];
        for (struct skv__link *link = node->links; link < node->links + node->link_count; link++) {
            if (link->access != access)
                continue;
            skv_status status = SKV_OK;
            if (access & SKV_WRITE)
                status = check_writer(call, node, link->variable);
            if (status == SKV_OK)
                status = (access & SKV_READ ? link_read : link_write)(call, node, link);
            if (status != SKV_OK)
                return status;
            if (access & SKV_WRITE)
                link->variable->last_writer = node;
        }
    }
    return SKV_OK;
}

static skv_status check_gradients(const char *call, const struct skv__parameter *parameter)
{
    for (size_t i = 0; i < parameter->gradient_count; i++) {
        const struct skv__variable *gradient = parameter->gradients[i];
        if (!gradient->last_writer || gradient->parameter)
            return SKV__FAIL(SKV_ERR_INVALID, "%s: no node writes gradient %zu of %s, %s", call, i,
                             skv__key_text(parameter->name).text,
                             skv__variable_text(gradient).text);
    }
    return SKV_OK;
}

static skv_status find_sources(const char *call, skv_graph *graph)
{
    struct skv__variable *variable;
    STAILQ_FOREACH (variable, &graph->variables, link) {
        variable->last_writer = NULL;
        if (variable->is_input && variable->parameter)
            return SKV__FAIL(SKV_ERR_INVALID,
                             "%s: the value of %s is declared as an input, but only StarKV may "
                             "write it",
                             call, skv__key_text(variable->parameter->name).text);
    }
    static const skv_access phases[] = {SKV_WRITE, SKV_READ_WRITE, SKV_READ};
    skv_status status = SKV_OK;
    for (size_t i = 0; status == SKV_OK && i < SKV__COUNT(phases); i++)
        status = link_all(call, graph, phases[i]);
    for (size_t i = 0; status == SKV_OK && i < graph->parameter_count; i++)
        status = check_gradients(call, graph->parameters[i]);
    return status;
}

/* ---- The order: depth first through the sources, with a stack of our own ---- */

enum mark {
    UNSEEN,
    ON_PATH,
    PLACED
};

struct hop {
    struct skv__node *node;
    size_t links_followed;
};

struct search {
    struct hop *path; /* each node waits for the next */
    size_t length;
    unsigned char *marks; /* by number */
    struct skv__node **order;
    size_t placed;
};

static void append_hop(char *text, size_t capacity, const struct hop *hop)
{
    const struct skv__link *link = &hop->node->links[hop->links_followed - 1];
    skv__append(text, capacity, " needs %s from %s", skv__variable_text(link->variable).text,
                skv__node_text(link->source).text);
}

/* The path's last node waits for `first`, which is on the path. */
static skv_status refuse_cycle(const char *call, const struct search *search,
                               const struct skv__node *first)
{
    const struct hop *last = &search->path[search->length - 1];
    const struct hop *hop = last;
    while (hop->node != first)
        hop--;
    size_t length = (size_t)(last - hop) + 1;

    char text[SKV__MESSAGE_BYTES] = "";
    for (; hop < last && strlen(text) < CYCLE_TEXT_BYTES; hop++) {
        append_hop(text, sizeof text, hop);
        skv__append(text, sizeof text, ", which");
    }
    if (hop < last)
        skv__append(text, sizeof text, " waits, by way of %td more, for %s, which", last - hop - 1,
                    skv__node_text(last->node).text);
    append_hop(text, sizeof text, last);
    return SKV__FAIL(SKV_ERR_INVALID, "%s: %zu nodes form a cycle: %s%s", call, length,
                     skv__node_text(first).text, text);
}

static void enter(struct search *search, struct skv__node *node)
{
    search->marks[node->number] = ON_PATH;
    search->path[search->length++] = (struct hop){node, 0};
}

/* Places the node, and before it all that it waits for. */
static skv_status place(const char *call, struct search *search, struct skv__node *node)
{
    enter(search, node);
    while (search->length > 0) {
        struct hop *hop = &search->path[search->length - 1];
        if (hop->links_followed == hop->node->link_count) {
            search->marks[hop->node->number] = PLACED;
            search->order[search->placed++] = hop->node;
            search->length--;
            continue;
        }
        struct skv__node *source = hop->node->links[hop->links_followed++].source;
        if (source && search->marks[source->number] == ON_PATH)
            return refuse_cycle(call, search, source);
        if (source && search->marks[source->number] == UNSEEN)
            enter(search, source);
    }
    return SKV_OK;
}

skv_status skv__graph_order(const char *call, skv_graph *graph)
{
    skv_status status = find_sources(call, graph);
    if (status != SKV_OK)
        return status;
    if (!skv__resize_array(&graph->order, graph->node_count, sizeof *graph->order))
        return SKV__NO_MEMORY(call);
    struct search search = {.path = calloc(graph->node_count + 1, sizeof *search.path),
                            .marks = calloc(graph->node_count + 1, sizeof *search.marks),
                            .order = graph->order};
    if (!search.path || !search.marks)
        status = SKV__NO_MEMORY(call);
    for (size_t i = 0; status == SKV_OK && i < graph->node_count; i++)
        if (search.marks[i] == UNSEEN)
            status = place(call, &search, graph->nodes[i]);
    free(search.path);
    free(search.marks);
    return status;
}
