/* A graph marks its own steps in a trace. */
#include "tests/graph/nodes.h"
#include "tests/trace/recorded.h"

#include <string.h>

static void each_run_is_one_step_around_its_nodes(skv_runtime *runtime)
{
    enum {
        STEPS = 4
    };
    skv_graph *graph = new_graph(open_store(runtime, "local", 0), 1);
    add_sum(graph, "forward", 0, USES(WRITES(VECTOR(runtime, 0))));
    OK(skv_graph_compile(graph));
    run_steps(graph, 3);
    OK(skv_graph_wait(graph));

    OK(skv_trace_start(runtime, in_job_folder("trace"), NULL));
    for (int part = 0; part < 2; part++) {
        run_steps(graph, STEPS / 2);
        OK(skv_graph_wait(graph));
    }
    OK(skv_trace_stop(runtime));

    load_trace("trace");
    EQUAL(count_events(0, "graph"), STEPS);
    EQUAL(count_events(0, "forward"), STEPS);
    EQUAL(count_events(0, "skv_graph_wait"), 2);
    CHECK(strcmp(text_of(nth_event(0, "skv_graph_wait", 0), "kind"), "graph") == 0);
    const double first_start = number_of(nth_event(0, "graph", 0), "ts");
    size_t inside = 0;
    for (size_t i = 0; i < STEPS; i++) {
        const double start = number_of(nth_event(0, "forward", i), "ts");
        inside += start >= first_start && start < end_of(nth_event(0, "graph", STEPS - 1));
    }
    EQUAL(inside, STEPS);
}

static void a_later_trace_has_its_first_step(skv_runtime *runtime)
{
    struct tally tally = training_tally(runtime, open_store(runtime, "local", 0), skv_key_int(0));
    for (int trace = 0; trace < 2; trace++) {
        OK(skv_trace_start(runtime, in_job_folder("trace"), NULL));
        run_steps(tally.graph, 3);
        OK(skv_graph_wait(tally.graph));
        OK(skv_trace_stop(runtime));
        load_trace("trace");
        EQUAL(count_events(0, "graph"), 3);
    }
}

int main(int argc, char **argv)
{
    static const struct test tests[] = {
        RUNTIME_TEST(each_run_is_one_step_around_its_nodes, ALONE),
        RUNTIME_TEST(a_later_trace_has_its_first_step, ALONE),
    };
    return run_tests(argc, argv, tests, COUNT(tests));
}
