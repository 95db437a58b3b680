#include "runtimes/recorder.h"

#include "base/log.h"
#include "runtimes/watch.h"

#define FRAME_PERIOD (250 * MILLISECOND)
#define MAX_STACK_SIZE ((uint64_t)8 << 20)

struct error *recorder_init(struct recorder *recorder, const struct settings *settings,
                            const struct caller *caller)
{
    *recorder = (struct recorder){.settings = settings, .caller = caller};
    vec_at(&recorder->sources, SELF_SOURCE);
    return decoder_create(&recorder->decoder);
}

void recorder_free(struct recorder *recorder)
{
    vec_each(source, &recorder->sources) {
        free(source->name);
        vec_free(&source->sites);
    }
    vec_free(&recorder->sources);
    vec_free(&recorder->spare_sources);
    map_free(&recorder->unwound);
    strings_free(&recorder->warnings);
    error_destroy(TAKE(recorder->failure));
    spool_writer_destroy(TAKE(recorder->spool));
    capture_destroy(TAKE(recorder->capture));
    if (recorder->decoder)
        decoder_destroy(TAKE(recorder->decoder));
}

/* BPF cannot wait for a page, such as one of constants that the job has not touched. We can. */
static const struct xb_record *fetch_unread_strings(struct recorder *recorder,
                                                    const struct live_source *source,
                                                    const struct xb_record *record,
                                                    struct record_buffer *buffer)
{
    const struct xb_recipe *recipe = capture_recipe(recorder->capture, record->source);
    for (unsigned i = 0; i < record->value_count; i++) {
        if (record_has(record, i) || recipe->reads[i].form != XB_STRING ||
            !record_raw_value(record, i))
            continue;
        AUTO_FREE char *string = process_read_string(source->watch->process,
                                                     record_raw_value(record, i), XB_MAX_BYTES - 1);
        if (!string)
            continue;
        if (record != &buffer->record)
            record = record_copy(buffer, record);
        record_set_text(buffer, i, text_of(string));
    }
    return record;
}

void recorder_take(void *context, const struct xb_record *record)
{
    struct recorder *recorder = context;
    if (record->source >= recorder->sources.count || !recorder->sources.items[record->source].watch)
        return;
    struct live_source *source = &recorder->sources.items[record->source];
    struct record_buffer buffer;
    if (record->unread && source->module)
        record = fetch_unread_strings(recorder, source, record, &buffer);
    spool_write(recorder->spool, record);
    if (record->type != XB_RECORD_CALL)
        return;
    source->calls++;
    source->bytes += record->size;
    recorder->calls++;
    struct watch *watch = source->watch;
    struct call call = {record, source->kind, source->name};
    if (watch->marks)
        marks_observe(watch->marks, &watch->runtime->meaning, &call);
    if (watch->runtime->observe)
        watch->runtime->observe(watch, &call);
}

static void examine_frames(struct recorder *recorder, uint64_t now);

void recorder_drain(struct recorder *recorder)
{
    uint64_t before = clock_now();
    capture_drain(recorder->capture, recorder_take, recorder);
    for (size_t id = SELF_SOURCE + 1; id < recorder->sources.count; id++) {
        struct live_source *source = &recorder->sources.items[id];
        uint64_t lost =
            __atomic_load_n(&capture_recipe(recorder->capture, id)->lost, __ATOMIC_RELAXED) -
            source->lost;
        if (lost)
            spool_write_loss(recorder->spool, id,
                             (struct interval){recorder->losses_read, clock_now()}, lost);
        source->lost += lost;
        recorder->lost += lost;
    }
    recorder->losses_read = before;
    watch_tidy(recorder, before);
    examine_frames(recorder, before);
}

struct ending {
    struct recorder *recorder;
    uint32_t process;
    uint64_t now;
    record_visitor *visit;
    void *context;
    uint16_t source; /* 0 for all */
};

static struct live_source *source_of(struct recorder *recorder, const struct xb_record *record)
{
    struct live_source *source =
        record->source < recorder->sources.count ? &recorder->sources.items[record->source] : NULL;
    return source && source->watch ? source : NULL;
}

/* An entry that an exception left behind looks like a running call, until its frame is examined.
 * That cannot be done once the process has gone, so the verdicts are kept. A fiber that is switched
 * out may look unwound too, which matters only if it never returns. */
static bool was_unwound(struct recorder *recorder, const struct live_source *source,
                        const struct xb_open_call *call)
{
    const struct process *process = source->watch->process;
    pid_t tid = (pid_t)call->record.tid;
    uint64_t return_address;
    if (!process_read(process, call->slot, &return_address, sizeof(return_address)))
        return map_find(&recorder->unwound, call->record.start) ||
               (process_has_thread(process, process->pid) && process_status(process, "VmSize"));
    bool replaced = source->sites.count && source->sites.items[0].kind == SITE_RETURN_PROBE;
    uint64_t stack = process_blocked_stack(process, tid);
    return !process_has_thread(process, tid) ||
           (!replaced && return_address != call->return_address) ||
           (stack > call->slot && stack - call->slot < MAX_STACK_SIZE);
}

struct verdicts {
    struct recorder *recorder;
    uint64_t now;
    struct map unwound;
};

static void examine_call(void *context, struct xb_open_call *call)
{
    struct verdicts *verdicts = context;
    const struct live_source *source = source_of(verdicts->recorder, &call->record);
    if (source && call->record.start + FRAME_PERIOD / 10 < verdicts->now &&
        was_unwound(verdicts->recorder, source, call))
        map_at(&verdicts->unwound, call->record.start);
}

static void examine_frames(struct recorder *recorder, uint64_t now)
{
    if (now < recorder->frames_read_at + FRAME_PERIOD)
        return;
    struct verdicts verdicts = {recorder, now};
    capture_open_calls(recorder->capture, examine_call, &verdicts);
    map_free(&recorder->unwound);
    recorder->unwound = verdicts.unwound;
    recorder->frames_read_at = now + 100 * (clock_now() - now);
}

static void take_open_call(void *context, struct xb_open_call *call)
{
    const struct ending *ending = context;
    struct recorder *recorder = ending->recorder;
    const struct live_source *source = source_of(recorder, &call->record);
    if (!source ||
        (ending->process != ALL_PROCESSES && ending->process != source->watch->process_index) ||
        (ending->source && ending->source != call->record.source))
        return;
    if (was_unwound(recorder, source, call)) {
        call->record.flags |= XB_UNWOUND;
    } else {
        call->record.flags |= XB_UNFINISHED;
        call->record.end = MAX(call->record.start, MIN(ending->now, source->watch->exited_at));
    }
    ending->visit(ending->context, &call->record);
}

void recorder_each_open_call(struct recorder *recorder, uint32_t process, uint64_t now,
                             record_visitor *visit, void *context)
{
    capture_open_calls(recorder->capture, take_open_call,
                       &(struct ending){recorder, process, now, visit, context});
}

void recorder_abandon_calls(struct recorder *recorder, uint16_t source, uint64_t now)
{
    if (!capture_has_open_calls(recorder->capture, source))
        return;
    capture_open_calls(
        recorder->capture, take_open_call,
        &(struct ending){recorder, ALL_PROCESSES, now, recorder_take, recorder, source});
    capture_forget_calls(recorder->capture, source);
}

void recorder_take_open_calls(struct recorder *recorder, uint64_t now)
{
    recorder_each_open_call(recorder, ALL_PROCESSES, now, recorder_take, recorder);
}

void recorder_warn(struct recorder *recorder, uint32_t process, const char *format, ...)
{
    AUTO_FREE char *text = FORMATTED(format);
    if (recorder->spool)
        spool_write_note(recorder->spool, process, text);
    if (strings_contain(&recorder->warnings, text))
        return;
    say("warning: %s", text);
    vec_push(&recorder->warnings, TAKE(text));
}

void recorder_add_window(struct recorder *recorder, struct interval window, const char *suffix)
{
    spool_write_window(recorder->spool, window, suffix);
    recorder->windows++;
}
