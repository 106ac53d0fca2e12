/* Which stretches of the trace are the training steps.
 *
 * They are the marked steps of the name whose steps most often push, which tells training from
 * evaluation; else the commits; else the times between pushes of the key that pushes most bytes;
 * else the whole trace is one step.
 *
 * Left out are steps that began before the last dropped event, the warm-up (the first step, and
 * slow ones right after it) and rare pauses: steps several times as long as the median, or in which
 * a step of another name begins, as when the trainer evaluates or saves. */
#include "tools/report/findings/analysis.h"
#include "tools/statistics.h"

#define WARM_UP_FACTOR 1.5 /* of the median */
#define PAUSE_FACTOR 3.0

enum {
    STEPS_PER_WARM_UP = 4, /* at most one in so many is left out */
    STEPS_PER_PAUSE = 5
};

/* The events that bound the steps. */
struct rhythm {
    enum step_source source;
    int32_t name; /* of the step events */
    int32_t key;  /* or of the pushes */
    double from;  /* nothing was dropped after this */
};

struct search {
    struct analysis *analysis;
    struct rhythm rhythm;
    struct event_list *pushes; /* of each rank */
    double *scratch;           /* a number for each event, text or key */
    int32_t pauses;            /* left out, on the rank with the most */
    double longest_pause;
};

static skv_status list_pushes(struct search *search, int32_t rank)
{
    const struct event_list *operations = &search->analysis->ranks[rank].events[CATEGORY_OPERATION];
    struct event_list *pushes = &search->pushes[rank];
    TRY(ALLOCATE(pushes->items, operations->count));
    for (int32_t i = 0; i < operations->count; i++)
        if (operations->items[i]->start >= search->rhythm.from &&
            is_push(search->analysis->trace, operations->items[i]))
            pushes->items[pushes->count++] = operations->items[i];
    return SKV_OK;
}

static bool pushes_within(const struct search *search, int32_t rank, struct interval when)
{
    const struct event_list *pushes = &search->pushes[rank];
    return count_started(pushes, when.end) > count_started(pushes, when.start);
}

static double *zeroed_scores(const struct search *search, int32_t count)
{
    for (int32_t i = 0; i < count; i++)
        search->scratch[i] = 0;
    return search->scratch;
}

/* NONE if no score is above 0. */
static int32_t best_of(const double *scores, int32_t count)
{
    int32_t best = NONE;
    for (int32_t i = 0; i < count; i++)
        if (scores[i] > (best == NONE ? 0 : scores[best]))
            best = i;
    return best;
}

static bool is_usable_step(const struct search *search, const struct event *event)
{
    return event->category == CATEGORY_STEP && event->start >= search->rhythm.from &&
           event->end > event->start &&
           has_kind(search->analysis->trace, event, "commit") ==
               (search->rhythm.source == STEPS_COMMITTED);
}

static int32_t choose_name(const struct search *search)
{
    const struct trace *trace = search->analysis->trace;
    double *scores = zeroed_scores(search, trace->text_count);
    for (int32_t i = 0; i < trace->event_count; i++) {
        const struct event *step = &trace->events[i];
        if (!is_usable_step(search, step))
            continue;
        /* One step that pushes outweighs all that do not. */
        const bool pushes =
            pushes_within(search, step->rank, (struct interval){step->start, step->end});
        scores[step->name] += pushes ? trace->event_count : 1;
    }
    return best_of(scores, trace->text_count);
}

static skv_status choose_key(struct search *search)
{
    const struct trace *trace = search->analysis->trace;
    int32_t *pushed_by; /* for each key, 1 + the last rank that pushed it */
    TRY(ALLOCATE(pushed_by, trace->key_count));
    double *scores = zeroed_scores(search, trace->key_count);
    for (int32_t rank = 0; rank < trace->rank_count; rank++) {
        for (int32_t i = 0; i < search->pushes[rank].count; i++) {
            const struct event *push = search->pushes[rank].items[i];
            if (pushed_by[push->key] == rank + 1)
                scores[push->key] += fmax(1, (double)push->bytes);
            pushed_by[push->key] = rank + 1;
        }
    }
    free(pushed_by);
    search->rhythm.key = best_of(scores, trace->key_count);
    return SKV_OK;
}

static skv_status choose_rhythm(struct search *search)
{
    struct rhythm *rhythm = &search->rhythm;
    for (rhythm->source = STEPS_MARKED; rhythm->source <= STEPS_COMMITTED; rhythm->source++) {
        rhythm->name = choose_name(search);
        if (rhythm->name != NONE)
            return SKV_OK;
    }
    TRY(choose_key(search));
    rhythm->source = rhythm->key == NONE ? STEPS_NONE : STEPS_INFERRED;
    return SKV_OK;
}

static void append(struct step_list *list, double start, double end)
{
    if (end > start && (list->count == 0 || start >= list->items[list->count - 1].end))
        list->items[list->count++] = (struct interval){start, end};
}

static skv_status list_steps(const struct search *search, int32_t rank, struct step_list *list)
{
    const struct trace *trace = search->analysis->trace;
    const struct rhythm *rhythm = &search->rhythm;
    const struct event_list *marks = &search->analysis->ranks[rank].events[CATEGORY_STEP];
    const struct event_list *pushes = &search->pushes[rank];
    TRY(ALLOCATE(list->items, (size_t)marks->count + (size_t)pushes->count + 1));
    if (rhythm->source == STEPS_NONE) {
        if (trace->ranks[rank].is_present)
            append(list, rhythm->from, trace->end);
    } else if (rhythm->source == STEPS_INFERRED) {
        const struct event *previous = NULL;
        for (int32_t i = 0; i < pushes->count; i++) {
            if (pushes->items[i]->key != rhythm->key)
                continue;
            if (previous)
                append(list, previous->start, pushes->items[i]->start);
            previous = pushes->items[i];
        }
    } else {
        for (int32_t i = 0; i < marks->count; i++)
            if (marks->items[i]->name == rhythm->name && is_usable_step(search, marks->items[i]))
                append(list, marks->items[i]->start, marks->items[i]->end);
    }
    return SKV_OK;
}

static double median_length(const struct search *search, const struct step_list *list)
{
    for (int32_t i = 0; i < list->count; i++)
        search->scratch[i] = length_of(list->items[i]);
    return summarise(search->scratch, (size_t)list->count).median;
}

static bool is_pause(const struct search *search, int32_t rank, struct interval step, double median)
{
    if (length_of(step) > PAUSE_FACTOR * median)
        return true;
    const struct event_list *marks = &search->analysis->ranks[rank].events[CATEGORY_STEP];
    for (int32_t i = count_started(marks, step.start);
         i < marks->count && marks->items[i]->start < step.end; i++)
        if (marks->items[i]->name != search->rhythm.name && is_usable_step(search, marks->items[i]))
            return length_of(step) > median;
    return false;
}

static int32_t count_warm_up(const struct step_list *list, double median)
{
    int32_t count = list->count > 1;
    while (count < list->count / STEPS_PER_WARM_UP &&
           length_of(list->items[count]) > WARM_UP_FACTOR * median)
        count++;
    return count;
}

static void keep_steady_steps(struct search *search, int32_t rank, struct step_list *list)
{
    const double median = median_length(search, list);
    const int32_t warm_up = count_warm_up(list, median);
    int32_t pauses = 0;
    int32_t pushing = 0;
    for (int32_t i = warm_up; i < list->count; i++) {
        pauses += is_pause(search, rank, list->items[i], median);
        pushing += pushes_within(search, rank, list->items[i]);
    }
    /* Where gradients add up over several steps, the few that push are long, but are no pauses. */
    const bool are_rare = pauses <= (pushing > 0 ? pushing : list->count) / STEPS_PER_PAUSE;
    int32_t kept = 0;
    for (int32_t i = warm_up; i < list->count; i++) {
        if (are_rare && is_pause(search, rank, list->items[i], median)) {
            search->longest_pause = fmax(search->longest_pause, length_of(list->items[i]));
        } else {
            list->numbers[kept] = i + 1;
            list->items[kept++] = list->items[i];
        }
    }
    list->count = kept;
    if (are_rare && pauses > search->pauses)
        search->pauses = pauses;
}

/* The median and the typical step of the whole are those of the slowest rank. */
static void summarise_rank(const struct search *search, int32_t rank)
{
    struct findings *findings = search->analysis->findings;
    struct steps *steps = &findings->steps;
    const struct step_list *list = &steps->of_rank[rank];
    const double median = median_length(search, list);
    findings->ranks[rank].step = median;
    steps->shortest = fmin(steps->count > 0 ? steps->shortest : INFINITY, search->scratch[0]);
    steps->longest = fmax(steps->longest, search->scratch[list->count - 1]);
    if (list->count > steps->count)
        steps->count = list->count;
    if (median <= steps->median)
        return;
    steps->median = median;
    steps->typical = list->items[0];
    for (int32_t i = 1; i < list->count; i++)
        if (fabs(length_of(list->items[i]) - median) < fabs(length_of(steps->typical) - median))
            steps->typical = list->items[i];
}

static skv_status warn_of_steps(const struct search *search)
{
    struct analysis *analysis = search->analysis;
    if (search->rhythm.source == STEPS_INFERRED)
        TRY(add_warning(
            analysis,
            "No steps are marked, so a step is taken to run from one push of key '%s' to "
            "the next. Call skv_trace_step() in the training loop to mark them.",
            analysis->trace->keys[search->rhythm.key].label));
    if (search->rhythm.source == STEPS_NONE && analysis->stepping_ranks > 0)
        TRY(add_warning(analysis, "The trace has no whole step and no key that is pushed twice, so "
                                  "all of it counts as one step."));
    if (search->pauses == 1)
        TRY(add_warning(analysis,
                        "One step of %.1f ms is left out as a pause, such as for evaluation.",
                        search->longest_pause / 1000));
    if (search->pauses > 1)
        TRY(add_warning(analysis,
                        "%d steps of up to %.1f ms are left out as pauses, such as for evaluation.",
                        search->pauses, search->longest_pause / 1000));
    return SKV_OK;
}

static skv_status search_steps(struct search *search)
{
    struct analysis *analysis = search->analysis;
    const struct trace *trace = analysis->trace;
    struct steps *steps = &analysis->findings->steps;
    TRY(ALLOCATE(steps->of_rank, trace->rank_count));
    TRY(ALLOCATE(search->pushes, trace->rank_count));
    TRY(ALLOCATE(search->scratch, (size_t)trace->event_count + (size_t)trace->text_count +
                                      (size_t)trace->key_count));
    for (int32_t rank = 0; rank < trace->rank_count; rank++)
        if (trace->ranks[rank].dropped > 0)
            search->rhythm.from = fmax(search->rhythm.from, trace->ranks[rank].complete_from);
    for (int32_t rank = 0; rank < trace->rank_count; rank++)
        TRY(list_pushes(search, rank));
    TRY(choose_rhythm(search));
    steps->source = search->rhythm.source;

    for (int32_t rank = 0; rank < trace->rank_count; rank++) {
        struct step_list *list = &steps->of_rank[rank];
        TRY(list_steps(search, rank, list));
        if (list->count == 0)
            continue;
        TRY(ALLOCATE(list->numbers, list->count));
        keep_steady_steps(search, rank, list);
        summarise_rank(search, rank);
        analysis->stepping_ranks++;
        TRY(timeset_create(&analysis->ranks[rank].analysed, (size_t)list->count));
        for (int32_t i = 0; i < list->count; i++)
            timeset_add(&analysis->ranks[rank].analysed, list->items[i]);
    }
    for (int32_t rank = 0; rank < trace->rank_count; rank++)
        if (steps->of_rank[rank].count > 0)
            analysis->ranks[rank].weight =
                1.0 / steps->of_rank[rank].count / analysis->stepping_ranks;
    return warn_of_steps(search);
}

skv_status find_steps(struct analysis *analysis)
{
    struct search search = {.analysis = analysis, .rhythm = {.name = NONE, .key = NONE}};
    const skv_status status = search_steps(&search);
    for (int32_t rank = 0; search.pushes && rank < analysis->trace->rank_count; rank++)
        free(search.pushes[rank].items);
    free(search.pushes);
    free(search.scratch);
    return status;
}
