/* The program around branched.c. */
#include "examples/branched.h"
#include "examples/common/checksum.h"
#include "examples/common/try.h"

static uint32_t checksum_of(const struct network *network)
{
    uint32_t checksum = 0;
    for (int p = 0; p < PARAMETERS; p++) {
        const skv_tensor *value = network->parameters[p].value;
        checksum = checksum_add(checksum, skv_tensor_data(value),
                                (size_t)skv_tensor_elements(value) * sizeof(float));
    }
    return checksum;
}

static skv_status run(struct network *network, struct course *course, const char *dot_path)
{
    const struct job *job = &course->job;
    struct score score = {0};
    TRY(job_agree(job, network_create(network, job->runtime, course->rows, course->loss_scale,
                                      &course->random)));
    TRY(course_set_optimizer(course, job->store));
    TRY(network_compile(network, job->store));
    TRY(course_resume(course));
    TRY(job_agree(job, dot_path && job->rank == 0 ? skv_graph_write_dot(network->training, dot_path)
                                                  : SKV_OK));
    TRY(network_train(network, course));
    TRY(network_evaluate(network, course, &score));
    return course_print_result(course, score, checksum_of(network));
}

int main(int argc, char **argv)
{
    const char *dot_path = NULL;
    const struct option_spec options[] = {
        {"dot", "FILE", "write the training graph for Graphviz", .text = &dot_path},
        {0},
    };
    const struct settings settings =
        course_parse("branched",
                     "Trains a network with branches on Fashion-MNIST, as a graph. Use mpirun for "
                     "several ranks.",
                     options, argc, argv);
    struct course course;
    struct network network;
    skv_status status = course_start(&course, settings);
    if (status == SKV_OK)
        status = run(&network, &course, dot_path);
    return course_finish(&course, status);
}
