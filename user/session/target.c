#include "session/target.h"

/* The fingerprint misses a library that replaces one of the same size. */
#define RESCAN_PERIOD (2 * SECOND)
/* Searching for steps takes at most this fraction of the tracer's time. */
#define SEARCH_DIVISOR 50

struct error *target_create(struct recorder *recorder, struct process *process, uint32_t index,
                            bool count_steps, struct target **out)
{
    AUTO(target) *target = NEW(struct target);
    *target = (struct target){recorder, process, index};
    TRY(marks_init(&target->marks, recorder->settings->step_marker));
    target->marks.since = recorder->began ? recorder->began : FOREVER;
    registry_each(runtime, runtime) {
        struct watch *watch = *vec_push(&target->watches, NEW(struct watch));
        *watch = (struct watch){
            .runtime = runtime,
            .recorder = recorder,
            .settings = recorder->settings,
            .process = process,
            .process_index = index,
            .exited_at = FOREVER,
            .marks = count_steps ? &target->marks : NULL,
            .state = xcalloc(1, runtime->watch_size),
            .options = runtime_options(recorder->settings, runtime),
        };
    }
    *out = TAKE(target);
    return NULL;
}

void target_destroy(struct target *target)
{
    vec_each(source, &target->recorder->sources)
        if (source->watch && source->watch->process == target->process)
            *source = (struct live_source){
                .name = source->name, .sites = source->sites, .lost = source->lost};
    vec_each(watch, &target->watches) {
        if ((*watch)->runtime->free_watch)
            (*watch)->runtime->free_watch(*watch);
        strings_free(&(*watch)->warned);
        free((*watch)->state);
        free(*watch);
    }
    vec_free(&target->watches);
    marks_free(&target->marks);
    steps_free(&target->steps);
    process_destroy(target->process);
    free(target);
}

static bool is_probed(const struct recorder *recorder, const struct module *module)
{
    vec_each(source, &recorder->sources)
        if (source->module == module)
            return true;
    return false;
}

static void inspect_module(struct target *target, struct module *module)
{
    /* Just-in-time compilers map code from files that are not libraries. */
    if (!module_image(module) && module->failure && strstr(module->name, ".so") &&
        process_alive(target->process)) {
        AUTO_FREE char *text = error_text(module->failure);
        recorder_warn(target->recorder, target->index, "%s", text);
    }
    vec_each(watch, &target->watches)
        if (module->image && (*watch)->runtime->inspect)
            (*watch)->runtime->inspect(*watch, module);
    if (!is_probed(target->recorder, module))
        module_close(module);
}

static struct error *scan(struct target *target)
{
    target->fingerprint = modules_fingerprint(target->process);
    target->scanned_at = clock_now();
    TRY(modules_scan(target->process));
    while (target->inspected < target->process->modules.count)
        inspect_module(target, target->process->modules.items[target->inspected++]);
    watch_commit(target->recorder);
    return NULL;
}

struct error *target_attach(struct target *target)
{
    if (target->recorder->spool)
        spool_write_process(target->recorder->spool, target->index, (uint32_t)target->process->pid,
                            target->process->name);
    target->checked_at = clock_now();
    TRY(scan(target));
    vec_each(watch, &target->watches)
        if ((*watch)->runtime->begin)
            (*watch)->runtime->begin(*watch);
    watch_commit(target->recorder);
    return TAKE(target->recorder->failure);
}

void target_rescan(struct target *target, bool held)
{
    size_t first = target->inspected;
    uint64_t unchanged_at = target->checked_at;
    target->checked_at = clock_now();
    if (!held && modules_fingerprint(target->process) == target->fingerprint &&
        target->checked_at - target->scanned_at < RESCAN_PERIOD)
        return;
    error_destroy(scan(target));
    for (size_t i = first; !held && i < target->inspected; i++) {
        const struct module *module = target->process->modules.items[i];
        if (is_probed(target->recorder, module))
            recorder_warn(target->recorder, target->index,
                          "%s was loaded during the capture and probed at most %s later; any calls "
                          "in between are missing",
                          module->name, format_duration((double)(clock_now() - unchanged_at)).text);
    }
}

uint64_t target_tick(struct target *target, uint64_t now)
{
    if (target->exited)
        return FOREVER;
    target->exited = !process_alive(target->process);
    if (!target->exited && now >= target->checked_at + 20 * MILLISECOND)
        target_rescan(target, false);
    uint64_t next = FOREVER;
    vec_each(watch, &target->watches) {
        if (target->exited) {
            (*watch)->exited_at = now;
        } else if ((*watch)->runtime->tick) {
            uint64_t wanted = (*watch)->runtime->tick(*watch, now);
            next = MIN(next, wanted);
        }
    }
    watch_commit(target->recorder);
    return next;
}

void target_end(struct target *target)
{
    vec_each(watch, &target->watches)
        if ((*watch)->runtime->end)
            (*watch)->runtime->end(*watch);
}

void target_count_steps(struct target *target, uint64_t now)
{
    if (target->marks.all.count == target->marks_used || now < target->next_search)
        return;
    steps_find(&target->marks, &target->steps);
    target->marks_used = target->marks.all.count;
    target->marks_changed_at = now;
    target->next_search = now + (clock_now() - now) * SEARCH_DIVISOR;
}

char *target_describe(const struct target *target)
{
    char *found = xstrdup("");
    vec_each(watch, &target->watches) {
        if (!(*watch)->active)
            continue;
        AUTO_FREE char *earlier = found;
        found = xformat("%s%s%s", earlier, *earlier ? ", " : "",
                        (*watch)->runtime->title ? (*watch)->runtime->title
                                                 : (*watch)->runtime->meaning.name);
    }
    return found;
}
