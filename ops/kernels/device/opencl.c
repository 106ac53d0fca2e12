/* The kernels for OpenCL, which each device compiles for itself. */
#include "ops/kernels/device/plan.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* One size for all launches, because PoCL compiles a kernel again for each. */
#define WORK_GROUP_ITEMS 64
#define MOST_WORK_GROUPS 1000

static const char *source_lines[] = {
#include "ops/kernels/device/opencl_source.inc"
};

static const char *const kernel_names[SKV__KERNELS] = {
    "convert_items", "pass_items", "rows_items", "encode_items", "decode_items", "columns_items"};

struct program {
    cl_context context;
    cl_device_id device;
    pthread_mutex_t lock;               /* a kernel keeps its arguments until it is queued */
    cl_kernel kernels[2][SKV__KERNELS]; /* those that sum in double are built at their first use */
};

static _Thread_local char message[1024];

static const char *problem_of(const char *call, cl_int error)
{
    if (error == CL_SUCCESS)
        return NULL;
    snprintf(message, sizeof message, "%s gave OpenCL error %d", call, (int)error);
    return message;
}

static const char *build_problem(cl_program built, cl_device_id device, cl_int error)
{
    size_t bytes = 0;
    clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (log)
        clGetProgramBuildInfo(built, device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    snprintf(message, sizeof message, "clBuildProgram gave OpenCL error %d: %.900s", (int)error,
             log ? log : "");
    free(log);
    return message;
}

static const char *build(struct program *program, bool in_double)
{
    char options[256];
    snprintf(options, sizeof options,
             "-w -cl-fp32-correctly-rounded-divide-sqrt -Dskv__real=%s -DSKV_FLOAT32=%d "
             "-DSKV_FLOAT64=%d "
             "-DSKV_FLOAT16=%d -DSKV_BFLOAT16=%d -DSKV_INT32=%d -DSKV_INT64=%d",
             in_double ? "double" : "float", SKV_FLOAT32, SKV_FLOAT64, SKV_FLOAT16, SKV_BFLOAT16,
             SKV_INT32, SKV_INT64);
    cl_int error;
    cl_program built = clCreateProgramWithSource(
        program->context, sizeof source_lines / sizeof *source_lines, source_lines, NULL, &error);
    if (error != CL_SUCCESS)
        return problem_of("clCreateProgramWithSource", error);
    error = clBuildProgram(built, 1, &program->device, options, NULL, NULL);
    const char *problem = error == CL_SUCCESS ? NULL : build_problem(built, program->device, error);
    for (int i = 0; i < SKV__KERNELS && !problem; i++) {
        if (!program->kernels[in_double][i])
            program->kernels[in_double][i] = clCreateKernel(built, kernel_names[i], &error);
        problem = problem_of("clCreateKernel", error);
    }
    clReleaseProgram(built);
    return problem;
}

static void unload(void *loaded)
{
    struct program *program = loaded;
    for (int in_double = 0; in_double < 2; in_double++)
        for (int i = 0; i < SKV__KERNELS; i++)
            if (program->kernels[in_double][i])
                clReleaseKernel(program->kernels[in_double][i]);
    free(program);
}

static bool has_arithmetic(cl_device_id device, cl_device_info precision, cl_device_fp_config more)
{
    cl_device_fp_config needed = CL_FP_DENORM | CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST | more;
    cl_device_fp_config config = 0;
    clGetDeviceInfo(device, precision, sizeof config, &config, NULL);
    return (config & needed) == needed;
}

static const char *examine(struct program *program, cl_command_queue queue)
{
    cl_int error =
        clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), &program->context, NULL);
    if (error == CL_SUCCESS)
        error = clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id),
                                      &program->device, NULL);
    if (error != CL_SUCCESS)
        return problem_of("clGetCommandQueueInfo", error);
    if (!has_arithmetic(program->device, CL_DEVICE_SINGLE_FP_CONFIG,
                        CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) ||
        !has_arithmetic(program->device, CL_DEVICE_DOUBLE_FP_CONFIG, 0))
        return "it lacks float64, subnormal numbers or exact division";
    return NULL;
}

static const char *load(void *stream, void **loaded)
{
    struct program *program = malloc(sizeof *program);
    if (!program)
        return "out of memory";
    *program = (struct program){.lock = PTHREAD_MUTEX_INITIALIZER};
    const char *problem = examine(program, stream);
    if (!problem)
        problem = build(program, false);
    if (problem)
        unload(program);
    else
        *loaded = program;
    return problem;
}

static cl_int set_arguments(cl_kernel kernel, const struct skv__launch *launch,
                            const struct skv__planned_call *planned)
{
    int64_t offsets[SKV__ARRAYS];
    cl_int error = CL_SUCCESS;
    for (cl_uint i = 0; i < SKV__ARRAYS && error == CL_SUCCESS; i++) {
        /* Not every driver takes a null buffer, so the value's stands in. */
        size_t offset;
        cl_mem buffer =
            launch->buffer_of(planned->arrays[planned->arrays[i] ? i : SKV__VALUE], &offset);
        offsets[i] = planned->arrays[i] ? (int64_t)offset : -1;
        error = clSetKernelArg(kernel, i, sizeof(cl_mem), &buffer);
    }
    if (error == CL_SUCCESS)
        error = clSetKernelArg(kernel, SKV__ARRAYS, sizeof offsets, offsets);
    if (error == CL_SUCCESS)
        error = clSetKernelArg(kernel, SKV__ARRAYS + 1, sizeof planned->call, &planned->call);
    return error;
}

static const char *queue_call(const struct skv__launch *launch,
                              const struct skv__planned_call *planned)
{
    struct program *program = launch->program;
    const size_t local = WORK_GROUP_ITEMS;
    const size_t groups = ((size_t)planned->call.items + local - 1) / local;
    const size_t global = local * (groups < MOST_WORK_GROUPS ? groups : MOST_WORK_GROUPS);
    cl_kernel *kernel = &program->kernels[planned->sums_in_double][planned->kernel];

    pthread_mutex_lock(&program->lock);
    const char *problem = *kernel ? NULL : build(program, planned->sums_in_double);
    if (!problem)
        problem = problem_of("clSetKernelArg", set_arguments(*kernel, launch, planned));
    if (!problem)
        problem = problem_of("clEnqueueNDRangeKernel",
                             clEnqueueNDRangeKernel(launch->stream, *kernel, 1, NULL, &global,
                                                    &local, 0, NULL, NULL));
    pthread_mutex_unlock(&program->lock);
    return problem;
}

const struct skv__device_kernels skv__opencl_kernels = {"opencl", load, unload,
                                                        .queue = queue_call};
