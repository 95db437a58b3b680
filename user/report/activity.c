#include "report/activity.h"

#include "report/stacks.h"

/* After the last pass, less than this many steps' time is taken for a step that was cut off. */
#define TAIL_STEPS 3

const char *const part_names[] = {"compiling",  "waiting for input", "training steps",
                                  "validation", "between epochs",    "unattributed"};

static void note_busy(struct activity *activity, struct interval when)
{
    interval_vec *busy = &activity->busy;
    struct interval *last = busy->items ? vec_last(busy) : NULL;
    if (last && when.start >= last->start && when.start < last->end + SHORTEST_GAP)
        last->end = MAX(last->end, when.end);
    else
        vec_push(busy, when);
    if (busy->count > 2 * activity->busy_normalised + 4096) {
        intervals_normalise(busy);
        activity->busy_normalised = busy->count;
    }
}

static void note_compile(struct activity *activity, const struct xevent *event)
{
    enum compiler compiler = text_contains(event->name, "tracing")        ? BY_TRACING
                             : text_contains(event->name, "optimisation") ? BY_OPTIMISER
                                                                          : BY_XLA;
    vec_push(&activity->compiles[compiler], event->when);
    const struct xstat *function = xstats_find(event->stats, "function");
    if (function && interval_length(event->when) > activity->longest_compile) {
        activity->longest_compile = interval_length(event->when);
        free(activity->compiled_function);
        activity->compiled_function = xformat("%.*s", TEXT_ARG(function->text));
    }
}

static void on_thread_event(struct activity *activity, const struct xevent *event)
{
    struct text phase = xstats_text(event->stats, "phase");
    if (text_is(phase, "compile"))
        note_compile(activity, event);
    else if (text_is(phase, "device_wait"))
        vec_push(&activity->device_waits, event->when);
    else if (text_is(event->name, "IteratorGetNext") && !xstats_find(event->stats, "end_of_data"))
        vec_push(&activity->fetch_times, event->when.start);

    /* An input pipeline that works ahead does not make the job busy. */
    bool python = text_ends(event->name, "PyFunc") || text_ends(event->name, ":PyFuncStateless");
    if (python)
        vec_push(&activity->python_ops, event->when);
    if (event->line->serial != activity->line)
        activity->background_until = 0;
    activity->line = event->line->serial;
    if (python || text_starts(event->name, "Iterator::") ||
        text_is(event->name, "BackgroundGetNext"))
        activity->background_until = MAX(activity->background_until, event->when.end);
    else if (event->when.start >= activity->background_until)
        note_busy(activity, event->when);
}

static void on_event(void *context, const struct xevent *event)
{
    struct activity *activity = context;
    bool step_line = text_is(event->line->name, "Steps");
    if (is_thread_event(event) && !xstats_find(event->stats, "step_num") &&
        !xstats_find(event->stats, "job_step_num"))
        on_thread_event(activity, event);
    else if (is_host_event(event) &&
             (text_is(event->name, "validation") || text_is(event->name, "test")))
        vec_push(&activity->validation, event->when);
    else if (step_line)
        activity->inferences |= text_is(event->name, "inference");
    else if (text_starts(event->line->plane, "/device:"))
        note_busy(activity, event->when);
    activity->has_device |= text_starts(event->line->plane, "/device:GPU");
}

/* From the first pass to the last, and on over what the job did after that if it has epochs. */
static struct interval span_of_passes(const struct profile *profile,
                                      const struct activity *activity, const interval_vec *passes)
{
    if (!profile->steps.count || !passes->count || activity->inferences)
        return (struct interval){0};
    struct interval span = {passes->items[0].start, vec_last(passes)->end};
    uint64_t last_work = activity->busy.count ? vec_last(&activity->busy)->end : 0;
    if (passes->count > 1 &&
        last_work > span.end + TAIL_STEPS * profile->step_time / profile->steps.count)
        span.end = last_work;
    uint64_t last_callback = stacks_last_epoch_end(profile);
    span.end = MAX(span.end, last_callback);
    return span;
}

static void divide_window(const struct profile *profile, struct activity *activity)
{
    interval_vec *parts = activity->parts;
    AUTO_VEC interval_vec passes = {0};
    for (size_t i = 0; i < COMPILER_COUNT; i++)
        intervals_add(&parts[PART_COMPILING], &activity->compiles[i]);
    vec_each(step, &profile->steps)
        vec_push(&parts[PART_TRAINING], step->when);
    intervals_normalise(&parts[PART_TRAINING]);
    intervals_add(&parts[PART_INPUT], &profile->input_waits);
    if (profile->steps.count)
        intervals_keep(&parts[PART_INPUT], &parts[PART_TRAINING]);
    intervals_add(&parts[PART_VALIDATION], &activity->validation);
    intervals_add(&passes, &parts[PART_TRAINING]);
    intervals_add(&passes, &activity->validation);
    vec_push(&parts[PART_BETWEEN_EPOCHS], span_of_passes(profile, activity, &passes));
    vec_push(&parts[PART_UNATTRIBUTED], profile->window);

    AUTO_VEC interval_vec left = {0};
    vec_push(&left, profile->window);
    for (size_t i = 0; i < PART_COUNT; i++) {
        intervals_keep(&parts[i], &left);
        intervals_remove(&left, &parts[i]);
    }
}

static void settle(void *context, const struct profile *profile, struct document *document)
{
    (void)document;
    struct activity *activity = context;
    for (size_t i = 0; i < COMPILER_COUNT; i++)
        intervals_normalise(&activity->compiles[i]);
    intervals_normalise(&activity->validation);
    intervals_normalise(&activity->device_waits);
    intervals_normalise(&activity->python_ops);
    intervals_normalise(&activity->busy);
    vec_sort(&activity->fetch_times, compare_u64);
    divide_window(profile, activity);

    AUTO_VEC interval_vec gaps = {0};
    vec_push(&gaps, profile->window);
    intervals_remove(&gaps, &activity->busy);
    vec_each(gap, &gaps)
        if (interval_length(*gap) >= SHORTEST_GAP)
            vec_push(&activity->idle, *gap);
}

static void free_state(void *context)
{
    struct activity *activity = context;
    for (size_t i = 0; i < PART_COUNT; i++)
        vec_free(&activity->parts[i]);
    for (size_t i = 0; i < COMPILER_COUNT; i++)
        vec_free(&activity->compiles[i]);
    vec_free(&activity->validation);
    vec_free(&activity->device_waits);
    vec_free(&activity->python_ops);
    vec_free(&activity->idle);
    vec_free(&activity->fetch_times);
    vec_free(&activity->busy);
    free(activity->compiled_function);
}

/* First, as the others use it. */
static const struct section activity_section = {1, sizeof(struct activity), on_event, settle,
                                                .free_state = free_state};
REGISTER(section, activity_section);

const struct activity *profile_activity(const struct profile *profile)
{
    return profile_state(profile, &activity_section);
}

static size_t batches_before(const struct activity *activity, uint64_t time)
{
    size_t low = 0;
    for (size_t high = activity->fetch_times.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (activity->fetch_times.items[middle] < time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

size_t activity_batches(const struct activity *activity, struct interval during)
{
    return batches_before(activity, during.end) - batches_before(activity, during.start);
}
