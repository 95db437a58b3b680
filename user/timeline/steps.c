#include "timeline/steps.h"

#include "timeline/functions.h"
#include "timeline/recurring.h"

/* A step lasts until the next one of its pass starts. The last one of a pass ends with its work. */
struct builder {
    struct steps *steps;
    bool in_pass;
    uint64_t work_end; /* of the latest step */
};

static void end_pass(struct builder *builder)
{
    builder->in_pass = false;
    builder->steps->settled = builder->steps->all.count;
}

static void begin_step(struct builder *builder, const struct mark *mark)
{
    if (mark->when.start < builder->work_end)
        return; /* nested, or another replica's share of the same step */
    if (builder->in_pass)
        vec_last(&builder->steps->all)->end = mark->when.start;
    end_pass(builder);
    builder->work_end = mark->when.end;
    if (!mark->unfinished) {
        vec_push(&builder->steps->all, mark->when);
        builder->in_pass = true;
    }
}

static void steps_from_kind(const struct marks *marks, enum mark_kind kind, struct steps *steps)
{
    struct builder builder = {steps};
    uint64_t call_end = 0;
    vec_each(mark, &marks->all) {
        if (mark->kind == MARK_CALL && !mark->unfinished)
            call_end = MAX(call_end, mark->when.end);
        if (mark->kind == MARK_PASS && mark->when.start >= MAX(builder.work_end, call_end))
            end_pass(&builder);
        if (mark->kind != kind)
            continue;
        begin_step(&builder, mark);
        /* A marker inside a function call stands for the rest of that call. */
        if (builder.in_pass)
            vec_last(&steps->all)->end = MAX(vec_last(&steps->all)->end, call_end);
    }
}

static void steps_from_calls(const struct marks *marks, const struct functions *functions,
                             struct steps *steps)
{
    struct builder builder = {steps};
    bool evaluating = false;
    uint64_t fetched = 0; /* when the loop began to fetch or trace for its next call */
    uint64_t busy_until =
        0; /* an input pipeline may make iterators and call functions of its own */
    vec_each(mark, &marks->all) {
        enum function_role role =
            mark->kind == MARK_CALL ? functions->by_name.items[mark->object].role : FUNCTION_OTHER;
        bool outermost = mark->when.start >= busy_until;
        if (mark->kind == MARK_CALL || mark->kind == MARK_FETCH)
            busy_until = MAX(busy_until, mark->when.end);
        struct mark batch = *mark;
        if (role != FUNCTION_OTHER && fetched)
            batch.when.start = fetched;
        if (outermost && (mark->kind == MARK_FETCH || mark->kind == MARK_TRACE) && !fetched)
            fetched = mark->when.start;
        else if (role != FUNCTION_OTHER || mark->kind == MARK_PASS || mark->kind == MARK_DRAINED)
            fetched = 0;
        if (role == FUNCTION_STEP) {
            begin_step(&builder, &batch);
            evaluating = false;
        } else if (outermost && role == FUNCTION_EVALUATION) {
            end_pass(&builder);
            if (!evaluating)
                vec_push(&steps->evaluations, batch.when);
            vec_last(&steps->evaluations)->end = mark->when.end;
            evaluating = true;
        } else if (outermost && (mark->kind == MARK_PASS || mark->kind == MARK_DRAINED)) {
            end_pass(&builder);
            evaluating = false;
        }
    }
    steps->doubtful = functions->doubtful;
    steps->rule =
        xformat("each call of %.*s (%s)", TEXT_ARG(functions->step->name), functions->reason);
}

/* One pass of a loop that fetches its own batches. */
struct pass {
    interval_vec fetches;
    uint64_t iterator;
    uint64_t end; /* 0 if we did not see it */
    uint64_t step_calls;
    bool trains; /* outside any function */
};

typedef VEC(struct pass) pass_vec;

static void passes_free(pass_vec *passes)
{
    vec_each(pass, passes)
        vec_free(&pass->fetches);
    vec_free(passes);
}

static struct interval pass_interval(const struct pass *pass)
{
    return (struct interval){pass->fetches.items[0].start,
                             MAX(pass->end, vec_last(&pass->fetches)->end)};
}

static void find_passes(const struct marks *marks, const struct functions *functions,
                        pass_vec *passes)
{
    struct pass *pass = vec_push(passes, {0});
    uint64_t call_end = 0;
    uint64_t fetch_end = 0;
    vec_each(mark, &marks->all) {
        if (mark->when.start < MAX(call_end, fetch_end))
            continue;
        bool own = !pass->fetches.count || mark->object == pass->iterator;
        if (mark->kind == MARK_CALL) {
            call_end = mark->when.end;
            pass->step_calls += functions->by_name.items[mark->object].role == FUNCTION_STEP;
        } else if (mark->kind == MARK_GRADIENT) {
            pass->trains = true;
        } else if (mark->kind == MARK_FETCH) {
            fetch_end = mark->when.end;
            if (own) { /* a second iterator in the same loop makes no further steps */
                pass->iterator = mark->object;
                vec_push(&pass->fetches, mark->when);
            }
        } else if ((mark->kind == MARK_PASS || mark->kind == MARK_DRAINED) && pass->fetches.count) {
            pass->end = mark->when.start;
            pass = vec_push(passes, {0});
        }
    }
}

/* An eager loop may call functions too: an optimizer's for each variable, or a rare one to log. */
static bool fetches_are_better(const pass_vec *passes, const struct functions *functions)
{
    uint64_t all = 0;
    uint64_t beside_calls = 0;
    uint64_t time = 0;
    bool trains = false;
    vec_each(pass, passes) {
        all += pass->fetches.count;
        trains |= pass->trains && pass->fetches.count > 1;
        if (pass->step_calls && pass->fetches.count) {
            beside_calls += pass->fetches.count;
            time += vec_last(&pass->fetches)->start - pass->fetches.items[0].start;
        }
    }
    if (all < 2 || !functions->step)
        return all >= 2;
    if (trains || functions->step->trains)
        return trains && (!functions->step->trains || functions->step_calls > 2 * beside_calls);
    bool rare = 2 * functions->step_calls + 1 < beside_calls;
    bool minor = beside_calls > 2 && functions->step_calls > 2 * beside_calls &&
                 2 * functions->step_time < time;
    return rare || minor;
}

static void steps_from_fetches(const struct marks *marks, const pass_vec *passes,
                               struct steps *steps)
{
    bool trains = false;
    vec_each(pass, passes)
        trains |= pass->trains;
    vec_each(pass, passes) {
        if (!pass->fetches.count)
            continue;
        if (trains && !pass->trains) {
            vec_push(&steps->evaluations, pass_interval(pass));
            continue;
        }
        vec_each(fetch, &pass->fetches) {
            uint64_t end = fetch == vec_last(&pass->fetches) ? pass->end : fetch[1].start;
            if (end)
                vec_push(&steps->all, {fetch->start, end});
        }
    }
    steps->settled = steps->all.count;
    steps->doubtful = !trains && marks->ops_seen;
    steps->rule = xformat("each batch that the loop takes from its dataset%s",
                          trains ? ", in passes that compute gradients" : "");
}

/* A pass without a step is validation, whatever its function is called. */
static void add_stepless_passes(const pass_vec *passes, struct steps *steps)
{
    vec_each(pass, passes) {
        if (pass->step_calls || pass->fetches.count < 2)
            continue;
        struct interval whole = pass_interval(pass);
        bool known = steps_number_at(steps, whole.start);
        vec_each(evaluation, &steps->evaluations)
            known |= interval_overlap(*evaluation, whole) > 0;
        if (!known)
            vec_push(&steps->evaluations, whole);
    }
}

static void infer(const struct marks *marks, struct steps *steps)
{
    CLEANUP(functions_free) struct functions functions = {0};
    CLEANUP(passes_free) pass_vec passes = {0};
    functions_classify(marks, &functions);
    find_passes(marks, &functions, &passes);
    if (fetches_are_better(&passes, &functions)) {
        steps_from_fetches(marks, &passes, steps);
    } else if (functions.step) {
        steps_from_calls(marks, &functions, steps);
        add_stepless_passes(&passes, steps);
    }

    /* The job's own markers are seen only while its profiler is on, which may be a short while. */
    CLEANUP(steps_free) struct steps own = {.rule = xstrdup("the job's own step markers")};
    steps_from_kind(marks, MARK_OWN, &own);
    if (own.all.count && own.all.count + 1 >= steps->all.count) {
        struct steps inferred = *steps;
        *steps = own;
        own = inferred;
        steps->evaluations = own.evaluations;
        own.evaluations = (interval_vec){0};
    }
}

/* The wait for the next request is no part of an inference. */
static void steps_from_inferences(const struct marks *marks, struct steps *steps)
{
    struct builder builder = {steps};
    vec_each(mark, &marks->all) {
        if (mark->kind == MARK_INFERENCE) {
            begin_step(&builder, mark);
            end_pass(&builder);
        }
    }
    free(steps->rule);
    steps->rule = xstrdup("each inference");
    steps->inferences = steps->all.count > 0;
    steps->doubtful = false;
}

static int by_start(const void *left, const void *right)
{
    const struct mark *a = left;
    const struct mark *b = right;
    if (a->when.start != b->when.start)
        return ORDER(a->when.start, b->when.start);
    return a->when.end != b->when.end ? ORDER(b->when.end, a->when.end) : ORDER(a->kind, b->kind);
}

void steps_find(struct marks *marks, struct steps *steps)
{
    steps_free(steps);
    vec_sort(&marks->all, by_start);
    if (marks->marker) {
        steps_from_kind(marks, MARK_MATCH, steps);
        steps->rule =
            steps->all.count
                ? xformat("each event that matches '%s'", marks->marker)
                : xformat(
                      "no event that finished matches '%s' (`xprof-bpf report` lists the names)",
                      marks->marker);
        return;
    }
    infer(marks, steps);
    if (!steps->all.count)
        steps_from_recurring(marks, MARK_LAUNCH, steps);
    if (steps->all.count && steps->doubtful) {
        AUTO_FREE char *rule = steps->rule;
        steps->rule =
            xformat("%s; no gradients were seen, so these may be validation or prediction", rule);
    }
    if (!steps->all.count)
        steps_from_inferences(marks, steps);
    if (!steps->all.count) {
        free(steps->rule);
        steps->rule = xstrdup("no compiled function was called twice and no loop took batches from "
                              "a dataset (record for longer, or name an event with --step-marker)");
    }
}

void steps_free(struct steps *steps)
{
    vec_free(&steps->all);
    vec_free(&steps->evaluations);
    free(steps->rule);
    *steps = (struct steps){0};
}

size_t steps_number_at(const struct steps *steps, uint64_t time)
{
    size_t low = 0;
    for (size_t high = steps->all.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (steps->all.items[middle].start <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low && time < steps->all.items[low - 1].end ? low : 0;
}
