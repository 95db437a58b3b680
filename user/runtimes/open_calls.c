/* Calls that have begun and not ended: still running, or left by an exception. */
#include "runtimes/watch.h"

#define FRAME_PERIOD (250 * MILLISECOND)
#define MAX_STACK_SIZE ((uint64_t)8 << 20)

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

void recorder_examine_frames(struct recorder *recorder, uint64_t now)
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
