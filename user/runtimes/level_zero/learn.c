#include "runtimes/level_zero/learn.h"

#define MAX_FAILURES 64 /* after which this is not a driver that we can read */
#define MAX_HANDLES (1 << 20)
#define MAX_PACKETS 6 /* a copy is up to three kernels, on each of two tiles */
#define HURRY_TIME SECOND

#define HEAP_BUDGET (96ULL << 20)
#define HEAP_CHUNK ((size_t)256 << 10)
#define ARENA_ALIGNMENT (64ULL << 20) /* of the heaps that glibc gives to other threads */

void learn_fact(struct watch *watch, uint64_t since, enum ze_fact fact, uint64_t a, uint64_t b,
                uint64_t c, const char *name)
{
    const struct ze_watch *state = watch->state;
    const uint64_t values[] = {fact, a, b, c};
    struct record_buffer buffer;
    struct xb_record *record = record_start(&buffer, SPOOL_FACT, state->facts, COUNT(values) + 1);
    for (unsigned i = 0; i < COUNT(values); i++)
        record_set(&buffer, i, values[i]);
    if (name)
        record_set_text(&buffer, COUNT(values), text_of(name));
    record->start = since;
    record->end = since ? clock_now() : 0;
    if (!watch_is_dry(watch))
        recorder_take(watch->recorder, record);
}

static bool is_new(struct map *map, uint64_t key)
{
    if (map->count >= MAX_HANDLES)
        map_free(map);
    return !(*map_at(map, key))++;
}

static struct xb_read from_object(struct xb_read read, bool on_exit)
{
    read.origin = XB_FROM_VALUE;
    read.index = ZE_OBJECT;
    read.on_exit = on_exit;
    return read;
}

/* The type comes last, since the other values count only where it is there. */
static void read_object(struct watch *watch, uint16_t source, uint8_t handle)
{
    struct handle_form form = ((const struct ze_watch *)watch->state)->form;
    struct xb_read object = {.origin = XB_FROM_VALUE, .index = handle, .hops = form.wrapped};
    object.offsets[0] = form.offset;
    object.offsets[object.hops] = form.base;
    watch_set_read(watch, source, ZE_OBJECT, object);
    watch_set_read(watch, source, ZE_TYPE,
                   from_object((struct xb_read){.form = XB_NUMBER, .size = WORD_SIZE}, false));
}

void learn_apply(struct watch *watch)
{
    const struct ze_watch *state = watch->state;
    const struct event_layout *event = &state->event;
    struct xb_read group = {.form = XB_ARRAY,
                            .size = sizeof(struct group_size),
                            XB_ONCE,
                            .offsets = {state->kernel.group}};
    struct xb_read packets = {.form = XB_ARRAY,
                              .size = (uint8_t)MIN(event->stride * MAX_PACKETS, UINT8_MAX),
                              XB_ONCE,
                              .hops = 1,
                              .offsets = {event->packets}};
    vec_each(source, &state->probes) {
        uint32_t kind = watch->recorder->sources.items[*source].kind;
        bool launches = kind == ZE_LAUNCH || kind == ZE_LAUNCH_BY_VALUE;
        if (state->kernel_known && (launches || kind == ZE_DESTROY_KERNEL)) {
            watch_set_read(watch, *source, ZE_NAME, from_object(state->kernel.name, false));
            if (state->kernel.group && kind == ZE_LAUNCH)
                watch_set_read(watch, *source, ZE_GROUP, from_object(group, false));
            read_object(watch, *source, launches ? ZE_KERNEL : ZE_HANDLE);
        } else if (state->event_known &&
                   (kind == ZE_WAIT_EVENT || kind == ZE_POLL_EVENT || kind == ZE_RETIRE_EVENT)) {
            watch_set_read(watch, *source, ZE_PACKETS,
                           from_object(packets, kind != ZE_RETIRE_EVENT));
            read_object(watch, *source, ZE_HANDLE);
        }
    }
}

static void learn_device(struct watch *watch, uint64_t address)
{
    struct ze_watch *state = watch->state;
    if (!is_new(&state->devices, address))
        return;
    struct object device;
    object_read(&state->objects, address, &device);
    learn_fact(watch, 0, ZE_FACT_DEVICE, address, layout_device_place(&state->objects, &device),
               (uint64_t)(layout_device_tick(&state->objects, &device) * FEMTOSECONDS), NULL);
}

/* Gives the address of the object's device, or 0. */
static uint64_t learn_device_of(struct watch *watch, const struct object *object)
{
    struct ze_watch *state = watch->state;
    size_t member = object_member(&state->objects, object, CLASS_DEVICE);
    if (member)
        learn_device(watch, object->words[member]);
    return member ? object->words[member] : 0;
}

/* Learns what it can from a kernel or an event. */
static void learn_object(struct watch *watch, uint64_t address, enum object_class is)
{
    struct ze_watch *state = watch->state;
    struct object object;
    object_read(&state->objects, address, &object);
    if (!object.count || map_find(&state->types, object.words[0]) ||
        state->failures[is] >= MAX_FAILURES)
        return;
    struct kernel_layout kernel;
    struct event_layout event;
    if (is == CLASS_KERNEL && layout_of_kernel(&state->objects, &object, &kernel)) {
        state->kernel = kernel;
        state->kernel_known = true;
        learn_fact(watch, 0, ZE_FACT_KERNEL_TYPE, object.words[0], 0, 0, NULL);
    } else if (is == CLASS_EVENT && layout_of_event(&state->objects, &object, &event)) {
        state->event = event;
        state->event_known = true;
        learn_fact(watch, 0, ZE_FACT_EVENT_TYPE, object.words[0], event.word_size, event.stride,
                   NULL);
        learn_device_of(watch, &object);
    } else {
        state->failures[is]++;
        return;
    }
    *map_at(&state->types, object.words[0]) = 1;
    if (!state->form_known)
        state->form = handle_bare_form(&object);
    learn_apply(watch);
}

/* The object behind a handle if it is of this class, or 0. Only a handle that the driver accepted
 * may teach the form: garbage could lead anywhere. */
static uint64_t object_of(struct watch *watch, uint64_t handle, enum object_class is, bool accepted)
{
    struct ze_watch *state = watch->state;
    if (!state->form_known && accepted && state->failures[CLASS_NONE] < MAX_FAILURES) {
        state->form_known = handle_find_form(&state->objects, handle, is, &state->form);
        state->failures[CLASS_NONE] += !state->form_known;
        if (state->form_known)
            learn_apply(watch);
    }
    uint64_t address = handle_object(&state->objects, state->form, handle);
    return objects_class_at(&state->objects, address) == is ? address : 0;
}

static void learn_kernel(struct watch *watch, const struct call *call, uint64_t handle)
{
    struct ze_watch *state = watch->state;
    if (map_find(&state->handles, handle) || (!ze_failed(call) && !is_new(&state->handles, handle)))
        return;
    uint64_t since = clock_now();
    uint64_t address = object_of(watch, handle, CLASS_KERNEL, !ze_failed(call));
    if (!address)
        return;
    learn_object(watch, address, CLASS_KERNEL);
    AUTO_FREE char *name =
        state->kernel_known ? layout_kernel_name(&state->objects, &state->kernel, address) : NULL;
    struct group_size group = {0};
    if (!name || !state->kernel.group ||
        !process_read(watch->process, address + (uint64_t)state->kernel.group, &group,
                      sizeof(group)) ||
        !group_size_valid(group))
        group = (struct group_size){0};
    if (name && !ze_failed(call))
        learn_fact(watch, since, ZE_FACT_KERNEL, handle,
                   group.size[0] | group.size[1] << 16 | (uint64_t)group.size[2] << 32, 0, name);
}

static void learn_queue(struct watch *watch, uint64_t handle)
{
    static const enum object_class classes[] = {[QUEUE_REGULAR_LIST] = CLASS_LIST,
                                                [QUEUE_IMMEDIATE_LIST] = CLASS_IMMEDIATE_LIST,
                                                [QUEUE_PROPER] = CLASS_QUEUE};
    struct ze_watch *state = watch->state;
    if (!is_new(&state->handles, handle))
        return;
    uint64_t since = clock_now();
    for (enum queue_kind kind = QUEUE_REGULAR_LIST; kind <= QUEUE_PROPER; kind++) {
        struct object queue;
        object_read(&state->objects, object_of(watch, handle, classes[kind], true), &queue);
        if (queue.count) {
            learn_fact(watch, since, ZE_FACT_QUEUE, handle, learn_device_of(watch, &queue), kind,
                       NULL);
            return;
        }
    }
}

static void learn_alias(struct watch *watch, uint64_t handle)
{
    struct ze_watch *state = watch->state;
    uint64_t address = handle && is_new(&state->handles, handle)
                           ? object_of(watch, handle, CLASS_DEVICE, true)
                           : 0;
    if (!address)
        return;
    learn_device(watch, address);
    learn_fact(watch, 0, ZE_FACT_ALIAS, handle, address, 0, NULL);
}

static void learn_event(struct watch *watch, const struct call *call, uint64_t handle)
{
    struct ze_watch *state = watch->state;
    bool known = record_has(call->record, ZE_TYPE) && !ze_is_append(call->kind)
                     ? map_find(&state->types, record_value(call->record, ZE_TYPE)) != NULL
                     : state->event_known;
    if (!handle || known || !watch->settings->device_level ||
        state->failures[CLASS_EVENT] >= MAX_FAILURES)
        return;
    uint64_t address = object_of(watch, handle, CLASS_EVENT, true);
    state->failures[CLASS_EVENT] += !address && !state->event_known;
    learn_object(watch, address, CLASS_EVENT);
}

void learn_from_call(struct watch *watch, const struct call *call)
{
    struct ze_watch *state = watch->state;
    uint64_t handle = record_value(call->record, ZE_HANDLE);
    if (call->kind == ZE_LAUNCH || call->kind == ZE_LAUNCH_BY_VALUE)
        learn_kernel(watch, call, record_value(call->record, ZE_KERNEL));
    if (ze_failed(call))
        return;
    if (ze_is_append(call->kind) || call->kind == ZE_EXECUTE)
        learn_queue(watch, handle);
    if (ze_is_append(call->kind))
        learn_event(watch, call, record_value(call->record, ZE_EVENT));
    switch (call->kind) {
    case ZE_CREATE_KERNEL:
        map_remove(&state->handles, handle);
        if (!state->kernel_known)
            learn_kernel(watch, call, handle);
        if (!state->kernel_known) /* so only this call can name it */
            spool_retain(watch->recorder->spool, call->record);
        break;
    case ZE_CREATE_LIST:
    case ZE_CREATE_IMMEDIATE:
    case ZE_CREATE_QUEUE:
    case ZE_ALLOCATE_DEVICE:
    case ZE_ALLOCATE_SHARED:
        learn_alias(watch, record_value(call->record, ZE_DEVICE));
        break;
    case ZE_WAIT_DEVICE:
        learn_alias(watch, handle);
        break;
    case ZE_CREATE_EVENT:
    case ZE_WAIT_EVENT:
        learn_event(watch, call, handle);
        break;
    case ZE_DESTROY_KERNEL:
    case ZE_DESTROY_QUEUE:
        map_remove(&state->handles, handle);
        break;
    default:
        break;
    }
    if (call->kind >= ZE_COMPILE && call->kind <= ZE_CREATE_EVENT && call->kind != ZE_OTHER)
        state->hurry_until = call->record->end + HURRY_TIME;
}

static bool all_known(const struct watch *watch)
{
    const struct ze_watch *state = watch->state;
    return state->kernel_known && (state->event_known || !watch->settings->device_level);
}

/* `data` holds the drivers' vtables. Freeing an object overwrites its first word. */
static void search_chunk(struct watch *watch, uint64_t start, size_t size, struct interval data,
                         uint64_t *words)
{
    struct ze_watch *state = watch->state;
    if (!process_read(watch->process, start, words, size))
        return;
    for (size_t i = 0; i < size / WORD_SIZE && !all_known(watch); i++) {
        if (words[i] - data.start >= data.end - data.start)
            continue;
        enum object_class is = objects_class_of_vtable(&state->objects, words[i]);
        if ((is == CLASS_KERNEL && !state->kernel_known) ||
            (is == CLASS_EVENT && !state->event_known))
            learn_object(watch, start + i * WORD_SIZE, is);
    }
}

static struct interval driver_data(const struct ze_watch *state, const struct mappings *mappings)
{
    struct interval data = {UINT64_MAX, 0};
    vec_each(mapping, &mappings->all)
        vec_each(driver, &state->drivers)
            if (mapping->inode == (*driver)->code.inode && !mapping->executable)
                data =
                    (struct interval){MIN(data.start, mapping->start), MAX(data.end, mapping->end)};
    return data;
}

void learn_from_heap(struct watch *watch)
{
    struct ze_watch *state = watch->state;
    CLEANUP(mappings_free) struct mappings mappings = {0};
    AUTO(error) *unreadable = mappings_read(watch->process, &mappings);
    struct interval data = driver_data(state, &mappings);
    if (unreadable || !data.end)
        return;
    AUTO_FREE uint64_t *words = xcalloc(1, HEAP_CHUNK);
    uint64_t searched = 0;
    vec_each(mapping, &mappings.all) {
        bool arena = !*mapping->path && mapping->start % ARENA_ALIGNMENT == 0 &&
                     mapping->end - mapping->start <= ARENA_ALIGNMENT;
        if (!mapping->writable || (!arena && strcmp(mapping->path, "[heap]") != 0))
            continue;
        /* The newest part first, and no more than its share of one heap. */
        uint64_t limit = MIN(HEAP_BUDGET, searched + HEAP_BUDGET / 2);
        for (uint64_t end = mapping->end;
             end > mapping->start && searched < limit && !all_known(watch);) {
            size_t size = MIN(end - mapping->start, HEAP_CHUNK);
            end -= size;
            searched += size;
            search_chunk(watch, end, size, data, words);
        }
    }
    memset(state->failures, 0, sizeof(state->failures));
    state->hurry_until = clock_now() + HURRY_TIME;
}

void learn_free(struct watch *watch)
{
    struct ze_watch *state = watch->state;
    vec_free(&state->probes);
    vec_free(&state->drivers);
    map_free(&state->objects.classes);
    map_free(&state->types);
    map_free(&state->devices);
    map_free(&state->handles);
    map_free(&state->submitted);
}
