/* Moves between the GPUs of one process: from a push's values to the key's GPU, and from there to
 * an operation's outputs. With one rank a round is one request, which reaches those directly. */
#include "ops/sharded/moves.h"

static bool spans_gpus(skv_tensor *const *tensors, size_t count)
{
    const struct skv__device *seen = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct skv__device *device = tensors[i]->device;
        if (!device || device->kind != SKV_DEVICE_CUDA)
            continue;
        if (seen && device != seen)
            return true;
        seen = device;
    }
    return false;
}

static bool plan(const struct slice *slice, enum move_kind kind, const struct request *pull,
                 struct move_terms *terms)
{
    (void)pull; /* ours, if it is anyone's */
    const struct skv__op_spec *spec = &slice->own.op->spec;
    const struct skv__device *device = slice->key->device;
    skv_dtype dtype = slice->key->front->shape.dtype;
    terms->dtype = kind == MOVE_SUM ? skv__sum_type(dtype) : dtype;
    if (!device || device->kind != SKV_DEVICE_CUDA)
        return false;
    if (kind == MOVE_SUM)
        return slice->own.reads_inputs && spans_gpus(spec->inputs, spec->input_count);
    return !progress_of(slice->own.op)->assembles && spans_gpus(spec->outputs, spec->output_count);
}

/* The GPU that takes care of a tensor: its own, or else the key's. */
static const struct skv__device *gpu_for(const struct move *move, const skv_tensor *tensor)
{
    bool is_on_gpu = tensor->device && tensor->device->kind == SKV_DEVICE_CUDA;
    return is_on_gpu ? tensor->device : move->slice->key->device;
}

static int root_of(const struct group *group, const struct move *move)
{
    int root = 0;
    while (skv__clique_device(group->clique, root) != move->slice->key->device)
        root++;
    return root;
}

/* One GPU's term of the sum, there and in the sum's type. */
static const void *term_of(struct group *group, const struct move *move, int member)
{
    struct skv__device *device = skv__clique_device(group->clique, member);
    const struct skv__op_spec *spec = &move->slice->own.op->spec;
    struct skv__source *sources = skv__work_scratch(NULL, spec->input_count * sizeof *sources);
    size_t count = 0;
    for (size_t i = 0; sources && i < spec->input_count; i++)
        if (gpu_for(move, spec->inputs[i]) == device)
            sources[count++] =
                skv__as_source(tensor_part(spec->inputs[i], &move->slice->contents.region));
    if (count == 1 && sources->dtype == move->terms.dtype &&
        skv__device_of(sources->data) == device)
        return sources->data;
    void *term = skv__group_buffer(group, member, bytes_of(move));
    if (term && count == 0) {
        skv__work_zero(term, bytes_of(move));
    } else if (term) {
        skv__work_begin(device);
        skv__compute(&(struct skv__pass){(size_t)move->terms.elements, sources, count,
                                         .value = {term, move->terms.dtype}});
        skv__work_fail(skv__work_end());
    }
    return term;
}

static void add_sum(struct group *group, struct move *move, int member)
{
    int root = root_of(group, move);
    const void *term = term_of(group, move, member);
    void *sum = member == root ? skv__move_result(group, move, member) : NULL;
    skv__clique_add(group->clique, (struct skv__collective){SKV__REDUCE, member, term, sum,
                                                            (size_t)move->terms.elements,
                                                            move->terms.dtype, root});
}

/* Where a GPU gets the value: in an output if one can take it as it is. */
static void *landing_of(struct group *group, const struct move *move, int member)
{
    const struct skv__device *device = skv__clique_device(group->clique, member);
    const struct skv__op_spec *spec = &move->slice->own.op->spec;
    for (size_t i = 0; i < spec->output_count; i++)
        if (spec->outputs[i]->device == device &&
            spec->outputs[i]->shape.dtype == move->terms.dtype)
            return tensor_part(spec->outputs[i], &move->slice->contents.region).data;
    if (member == root_of(group, move))
        return move->slice->contents.value;
    return skv__group_buffer(group, member, bytes_of(move));
}

static void *add_value(struct group *group, const struct move *move, int member)
{
    int root = root_of(group, move);
    void *landing = landing_of(group, move, member);
    skv__clique_add(group->clique,
                    (struct skv__collective){SKV__BROADCAST, member,
                                             member == root ? move->slice->contents.value : landing,
                                             landing, bytes_of(move), .root = root});
    return landing;
}

static void fill_other_outputs(const struct move *move, const struct skv__device *device,
                               const void *landing)
{
    const struct skv__op_spec *spec = &move->slice->own.op->spec;
    for (size_t i = 0; i < spec->output_count; i++)
        if (gpu_for(move, spec->outputs[i]) == device)
            skv__transfer(tensor_part(spec->outputs[i], &move->slice->contents.region),
                          (struct skv__source){landing, move->terms.dtype},
                          (size_t)move->terms.elements);
}

/* GPU by GPU, because work waits whenever it moves on to another. */
static void run(struct group *group)
{
    int members = skv__clique_size(group->clique);
    void **landings = skv__work_scratch(NULL, (size_t)members * group->count * sizeof *landings);
    if (!landings)
        return;
    void **landing = landings;
    for (int member = 0; member < members; member++) {
        for (size_t i = 0; i < group->count; i++, landing++) {
            if (group->moves[i].terms.kind == MOVE_SUM)
                add_sum(group, &group->moves[i], member);
            else
                *landing = add_value(group, &group->moves[i], member);
        }
    }
    skv__clique_run(group->clique);
    if (!skv__work_wait())
        return;
    landing = landings;
    for (int member = 0; member < members; member++)
        for (size_t i = 0; i < group->count; i++, landing++)
            if (group->moves[i].terms.kind == MOVE_VALUE)
                fill_other_outputs(&group->moves[i], skv__clique_device(group->clique, member),
                                   *landing);
}

static void conclude(struct engine *engine, struct move *move)
{
    (void)engine;
    struct request *request = &move->slice->own;
    if (move->terms.kind != MOVE_SUM)
        return;
    request->payload = move->result;
    request->payload.rows = move->slice->contents.region.rows;
    request->reads_inputs = false;
    skv__inputs_returned(progress_of(request->op));
}

const struct route skv__between_gpus = {plan, NULL, run, conclude};
