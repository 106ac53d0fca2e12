/* The picture of a graph, as text and as Graphviz reads it. */
#include "tests/graph/nodes.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MARKUP "</script>\"\\"

static char text[1 << 16];

struct path {
    char text[PATH_MAX];
};

static struct path path_of(const char *name)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/%s", job_folder(), name);
    return path;
}

static void read_text(const char *name)
{
    FILE *file = fopen(path_of(name).text, "r");
    CHECK(file);
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
}

static int count_in_text(const char *words)
{
    int count = 0;
    for (const char *found = text; (found = strstr(found, words)); found++)
        count++;
    return count;
}

static void write_graph(skv_runtime *runtime)
{
    skv_store *store = open_store(runtime, "local", 0);
    skv_graph *graph = new_graph(store, 0);
    skv_tensor *ids = new_ids(runtime, IDS(0));
    skv_tensor *row = VECTOR(runtime, 0);
    skv_tensor *weight = VECTOR(runtime, 0);
    skv_tensor *frozen = VECTOR(runtime, 0);
    skv_tensor *hidden = VECTOR(runtime, 0);
    skv_tensor *gradient = VECTOR(runtime, 0);
    char long_name[20000] = "";
    memset(long_name, 'x', sizeof long_name - 1);
    OK(skv_init(store, skv_key_int(3), frozen, NULL));
    OK(skv_graph_add_input(graph, ids, "caf\xc3\xa9 &lt; \\N"));
    OK(skv_graph_name_tensor(graph, hidden, "two\nlines \xff\xc0\xaf\xed\xa0\x80\xe2\x82"));
    add_sum(graph, "\"]; a -> b; //", 0, USES(READS(row), READS(frozen), WRITES(hidden)));
    add_sum(graph, long_name, 0, USES(READS(hidden), READS(weight), WRITES(gradient)));
    OK(PARAMETER(graph, .key = skv_key_str(MARKUP), .value = weight, GRADIENTS(gradient)));
    OK(PARAMETER(graph, .key = skv_key_str("table"), .value = row, GRADIENTS(gradient), .ids = ids,
                 .initial = weight));
    OK(PARAMETER(graph, .key = skv_key_int(3), .value = frozen));
    FAILS(SKV_ERR_STATE, skv_graph_write_dot(graph, path_of("graph.dot").text));
    OK(skv_graph_compile(graph));
    OK(skv_graph_set_key_priority(graph, skv_key_int(3), 77));
    OK(skv_graph_write_dot(graph, path_of("graph.dot").text));

    FAILS(SKV_ERR_SYSTEM, skv_graph_write_dot(graph, path_of("missing/graph.dot").text));
    ERROR_MENTIONS("missing/graph.dot");
}

static void inserted_nodes_and_priorities_are_shown(skv_runtime *runtime)
{
    write_graph(runtime);
    read_text("graph.dot");
    EQUAL(count_in_text("\"sparse-retain table\\npriority 0\""), 1);
    EQUAL(count_in_text("\"push table\\npriority 0\""), 1);
    EQUAL(count_in_text("\"pull 3\\npriority 77, frozen\""), 1);
    EQUAL(count_in_text("\"push "), 2);
    EQUAL(count_in_text("\"broadcast "), 2);
    EQUAL(count_in_text("style=dashed"), 2);
}

static void names_stay_text_in_graphviz(void)
{
    skv_runtime *runtime = start_runtime(1);
    write_graph(runtime);
    OK(skv_runtime_destroy(runtime));

    struct path path = path_of("graph.dot");
    char *arguments[] = {"dot", "-Tsvg", "-O", path.text, NULL};
    pid_t child = 0;
    int status = 0;
    if (posix_spawnp(&child, "dot", NULL, NULL, arguments, environ) != 0)
        skip_test("Graphviz is not installed");
    EQUAL(waitpid(child, &status, 0), child);
    EQUAL(status, 0);

    read_text("graph.dot.svg");
    EQUAL(count_in_text("class=\"node\""), 10);
    EQUAL(count_in_text("class=\"edge\""), 11);
    EQUAL(count_in_text(" &lt;/script&gt;&quot;\\</text>"), 3);
    EQUAL(count_in_text(">caf\xc3\xa9 &amp;lt; \\N</text>"), 1);
    EQUAL(count_in_text("two\\x0alines \\xff\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82"), 1);
    EQUAL(count_in_text("xxx...</text>"), 1);
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(inserted_nodes_and_priorities_are_shown, ALONE),
        TEST(names_stay_text_in_graphviz, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
