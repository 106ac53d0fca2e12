#include "program.h"

#include <inttypes.h>
#include <stdio.h>

#define PRINT(...) fprintf(stderr, __VA_ARGS__)

static const char *const kind_names[] = {
    [OP_INIT] = "init",
    [OP_DELETE] = "delete",
    [OP_PUSH] = "push",
    [OP_ACCUMULATE] = "accumulate",
    [OP_DROP_ACCUMULATED] = "drop accumulated",
    [OP_PULL] = "pull",
    [OP_ROW_PULL] = "pull rows",
    [OP_RETAIN] = "retain",
    [OP_BROADCAST] = "broadcast",
    [OP_OVERWRITE] = "overwrite",
    [OP_SET_RULE] = "set rule",
    [OP_SET_HYPERPARAMETERS] = "set hyperparameters",
    [OP_SET_LEARNING_RATE] = "set learning rate",
    [OP_SET_GRADIENT_OPTIONS] = "set gradient options",
    [OP_SET_COMPRESSION] = "set compression",
    [OP_BEGIN] = "begin",
    [OP_NORM] = "norm",
    [OP_COMMIT] = "commit",
    [OP_LEAVE] = "leave",
    [OP_FILL_TASK] = "fill task",
    [OP_MIX_TASK] = "mix task",
    [OP_READ] = "read",
    [OP_WRITE] = "write",
    [OP_WAIT] = "wait",
    [OP_BARRIER] = "barrier",
    [OP_SET_SCHEDULE] = "set schedule",
};

static void print_list(const struct list *list)
{
    for (int i = 0; i < list->count; i++) {
        if (list->items[i].tensor == NO_GRADIENT)
            PRINT(" k%d:none", list->items[i].key);
        else
            PRINT(" k%d:t%d", list->items[i].key, list->items[i].tensor);
    }
}

static void print_call(enum operation_kind kind, const struct call *call)
{
    if (kind == OP_MIX_TASK) {
        PRINT(" | t%d -> t%d", call->source, call->target);
    } else if (kind == OP_RETAIN) {
        PRINT(" | t%d[t%d] -> t%d", call->source, call->ids[0], call->target);
    } else if (kind == OP_ROW_PULL) {
        PRINT(" |");
        for (int i = 0; i < call->outs.count; i++)
            PRINT(" k%d[t%d]:t%d", call->outs.items[i].key, call->ids[i],
                  call->outs.items[i].tensor);
    } else if (kind == OP_FILL_TASK || kind == OP_READ || kind == OP_WRITE) {
        PRINT(" | t%d", call->target);
    } else if (kind == OP_PULL || call->values.count > 0) {
        PRINT(" |");
        print_list(&call->values);
        PRINT("%s", call->outs.count > 0 ? " ->" : "");
        print_list(&call->outs);
    }
}

static void print_settings(const struct operation *operation)
{
    static const char *const rule_names[] = {"none", "optimizer", "updater", "replace"};
    const struct settings *settings = &operation->settings;
    const skv_optimizer *optimizer = &settings->rule.optimizer;
    if (operation->key != WHOLE_STORE)
        PRINT(" k%d", operation->key);
    if (operation->kind == OP_INIT)
        PRINT(", slice_bytes %" PRId64 ", initializer %d", operation->key_options.slice_bytes,
              (int)operation->key_options.initializer);
    else if (operation->kind == OP_BROADCAST)
        PRINT(", root %d", operation->root);
    else if (operation->kind == OP_SET_SCHEDULE)
        PRINT(" %d", (int)operation->schedule);
    else if (operation->kind == OP_LEAVE)
        PRINT(", ranks %#x", operation->leaving_ranks);
    else if (operation->kind == OP_COMMIT)
        PRINT(", max_norm %g%s%s%s", operation->commit.max_norm,
              operation->commit.skip ? ", skip" : "",
              operation->commit.skip_if_not_finite ? ", skip if not finite" : "",
              operation->returns_norm ? ", norm" : "");
    else if (settings->gradient.size > 0)
        PRINT(", mean %d, clip %g", settings->gradient.mean != 0, settings->gradient.clip_value);
    else if (settings->compression.size > 0)
        PRINT(", kind %d, threshold %g", (int)settings->compression.kind,
              settings->compression.threshold);
    else if (operation->kind == OP_SET_RULE && settings->rule.kind != RULE_OPTIMIZER)
        PRINT(", %s", rule_names[settings->rule.kind]);
    else if (optimizer->size > 0)
        PRINT(", kind %d, flags %#x, rate %g, scale %g, decay %g, momentum %g, betas %g %g, "
              "epsilon %g",
              (int)optimizer->kind, optimizer->flags, optimizer->learning_rate,
              optimizer->gradient_scale, optimizer->weight_decay, optimizer->momentum,
              optimizer->beta1, optimizer->beta2, optimizer->epsilon);
    PRINT("%s", operation->refused ? ", refused" : "");
}

void print_program(const struct program *program, int count)
{
    PRINT("seed %" PRIu64 ", schedule %d, slice_bytes %" PRId64 "\n", program->seed,
          (int)program->schedule, program->slice_bytes);
    for (int tensor = 0; tensor < TENSORS; tensor++) {
        const struct layout *layout = &program->tensors[tensor];
        PRINT("t%d: %" PRId64 " rows of %zu %s%s\n", tensor, layout->shape[0], layout->row_length,
              skv_dtype_name(layout->dtype), layout->sparse ? ", row-sparse" : "");
    }
    for (int i = 0; i < count; i++) {
        const struct operation *operation = &program->operations[i];
        PRINT("%3d %s", i, kind_names[operation->kind]);
        print_settings(operation);
        for (int rank = 0; rank < program->ranks; rank++)
            print_call(operation->kind, &operation->calls[rank]);
        PRINT("\n");
    }
}
