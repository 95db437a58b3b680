#include "spool/reader.h"

#include <dirent.h>
#include <fcntl.h>

static char *string_at(const struct xb_record *record, unsigned index)
{
    struct text text = record_text(record, index);
    return xstrndup(text.data, text.length);
}

static void load_source(struct spool *spool, const struct xb_record *record)
{
    struct source *source = vec_at(&spool->sources, record->source);
    if (!source->runtime)
        *source = (struct source){
            .process = (uint32_t)record_value(record, SOURCE_PROCESS),
            .runtime = string_at(record, SOURCE_RUNTIME),
            .kind = (uint32_t)record_value(record, SOURCE_KIND),
            .name = string_at(record, SOURCE_NAME),
            .emulated_traps = (uint8_t)record_value(record, SOURCE_EMULATED),
            .stepped_traps = (uint8_t)record_value(record, SOURCE_STEPPED),
        };
}

static void load_process(struct spool *spool, const struct xb_record *record)
{
    struct spool_process *process =
        vec_at(&spool->processes, (uint16_t)record_value(record, PROCESS_INDEX));
    free(process->name);
    *process = (struct spool_process){(uint32_t)record_value(record, PROCESS_PID),
                                      string_at(record, PROCESS_NAME)};
}

static void load(void *context, const struct xb_record *record)
{
    struct spool *spool = context;
    struct interval when = {record->start, record->end};
    if (record->type == SPOOL_CAPTURE && !spool->info.host)
        spool->info = (struct capture_info){
            .unix_offset = record_value(record, CAPTURE_UNIX_OFFSET),
            .host = string_at(record, CAPTURE_HOST),
            .run = string_at(record, CAPTURE_RUN),
            .run_is_named = record_value(record, CAPTURE_RUN_IS_NAMED),
            .step_marker = string_at(record, CAPTURE_STEP_MARKER),
            .steps = {record_value(record, CAPTURE_FIRST_STEP),
                      record_value(record, CAPTURE_LAST_STEP)},
            .host_level = (unsigned)record_value(record, CAPTURE_HOST_LEVEL),
            .origin = record_value(record, CAPTURE_ORIGIN),
        };
    else if (record->type == SPOOL_PROCESS)
        load_process(spool, record);
    else if (record->type == SPOOL_SOURCE)
        load_source(spool, record);
    else if (record->type == SPOOL_NOTE)
        vec_push(&spool->notes,
                 {(uint32_t)record_value(record, NOTE_PROCESS), string_at(record, NOTE_TEXT)});
    else if (record->type == SPOOL_LOSS)
        vec_push(&spool->losses, {record->source, when, record_value(record, 0)});
    else if (record->type == SPOOL_WINDOW)
        vec_push(&spool->windows, {when, string_at(record, 0)});
    else if (record->type == SPOOL_BEGUN)
        spool->recorded.start = record->start;
    else if (record->type == SPOOL_ENDED)
        spool->recorded.end = record->start;
    else if (record->type == SPOOL_COSTS)
        spool->costs = (struct probe_costs){record_value(record, COST_EMULATED),
                                            record_value(record, COST_STEPPED)};
}

static int is_call_file(const struct dirent *entry)
{
    return text_starts(text_of(entry->d_name), SPOOL_CALLS);
}

static int is_own_file(const struct dirent *entry)
{
    return is_call_file(entry) || text_ends(text_of(entry->d_name), SPOOL_DRAFT);
}

static string_vec list_files(int folder, int (*wanted)(const struct dirent *))
{
    string_vec names = {0};
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, wanted, versionsort);
    for (int i = 0; i < count; i++) {
        vec_push(&names, xstrdup(entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return names;
}

struct error *spool_open(int folder, struct spool **out)
{
    AUTO(spool) *spool = NEW(struct spool);
    TRY(spool_file_open(folder, SPOOL_INDEX, vec_push(&spool->files, {-1})));
    spool_file_each(spool->files.items, WHOLE_FILE, load, spool);
    if (!spool->info.host)
        return error_new("its index is empty or damaged");
    CLEANUP(strings_free) string_vec names = list_files(folder, is_call_file);
    vec_each(name, &names)
        TRY(spool_file_open(folder, *name, vec_push(&spool->files, {-1})));
    *out = TAKE(spool);
    return NULL;
}

struct survey {
    struct spool *spool;
    bool in_index, unstamped;
    uint64_t position;
};

static void locate(void *context, const struct xb_record *record)
{
    struct survey *survey = context;
    uint64_t start = survey->position;
    survey->position += record->size;
    survey->unstamped |= !record->reserved && record->type == SPOOL_SOURCE;
    if (!record->reserved || record->reserved > survey->spool->processes.count)
        return;
    struct spool_process *process = &survey->spool->processes.items[record->reserved - 1];
    struct interval *place = survey->in_index ? &process->in_index : &process->in_calls;
    *place = (struct interval){place->end ? place->start : start, survey->position};
}

/* So that a process with a short life costs little to convert, however long the recording. */
static void survey_files(struct spool *spool)
{
    struct survey survey = {spool};
    uint64_t base = 0;
    spool->damaged_bytes = 0;
    vec_each(file, &spool->files) {
        survey.in_index = file == spool->files.items;
        survey.position = base + sizeof(struct spool_header);
        spool->damaged_bytes += spool_file_each(file, WHOLE_FILE, locate, &survey);
        base += file->size;
    }
    vec_each(process, &spool->processes)
        if (survey.unstamped)
            process->in_index = process->in_calls = WHOLE_FILE;
    spool->surveyed = true;
}

struct filter {
    uint16_t stamp;
    record_visitor *visit;
    void *context;
};

static void pass_own(void *context, const struct xb_record *record)
{
    const struct filter *filter = context;
    if (!filter->stamp || !record->reserved || record->reserved == filter->stamp)
        filter->visit(filter->context, record);
}

static void each_in_files(struct spool *spool, size_t count, struct filter *filter)
{
    uint64_t base = 0;
    uint64_t damaged = 0;
    for (size_t i = 0; i < count; base += spool->files.items[i++].size) {
        struct interval part = WHOLE_FILE;
        if (spool->surveyed) {
            const struct spool_process *process = &spool->processes.items[spool->stamp - 1];
            part = i ? process->in_calls : process->in_index;
            part = (struct interval){MAX(part.start, base) - base, MAX(part.end, base) - base};
        }
        damaged += spool_file_each(&spool->files.items[i], part, pass_own, filter);
    }
    if (!spool->surveyed)
        spool->damaged_bytes = damaged;
}

static void forget_sources(struct spool *spool)
{
    vec_each(source, &spool->sources) {
        free(source->runtime);
        free(source->name);
    }
    vec_free(&spool->sources);
    vec_free(&spool->losses);
}

static void load_selected(void *spool, const struct xb_record *record)
{
    if (record->type == SPOOL_SOURCE || record->type == SPOOL_LOSS)
        load(spool, record);
}

struct error *spool_select(struct spool *spool, uint32_t process)
{
    if (process >= MIN(spool->processes.count, SPOOL_MAX_PROCESSES))
        return error_new("the spool has no process %u", process);
    if (!spool->surveyed && spool->processes.count > 1)
        survey_files(spool);
    spool->stamp = (uint16_t)(process + 1);
    forget_sources(spool);
    each_in_files(spool, 1, &(struct filter){spool->stamp, load_selected, spool});
    return NULL;
}

void spool_append(struct spool *spool, uint32_t process, const struct xb_record *call)
{
    records_append(&spool->appended, call)->reserved = (uint16_t)(process + 1);
}

struct error *spool_each(struct spool *spool, record_visitor *visit, void *context)
{
    struct filter filter = {spool->stamp, visit, context};
    each_in_files(spool, spool->files.count, &filter);
    records_each(record, &spool->appended) pass_own(&filter, record);
    return NULL;
}

void spool_remove(int folder)
{
    CLEANUP(strings_free) string_vec names = list_files(folder, is_own_file);
    vec_each(name, &names)
        unlinkat(folder, *name, 0);
    unlinkat(folder, SPOOL_NEW_INDEX, 0);
    unlinkat(folder, SPOOL_INDEX, 0);
}

void spool_destroy(struct spool *spool)
{
    vec_each(process, &spool->processes)
        free(process->name);
    forget_sources(spool);
    vec_each(file, &spool->files)
        spool_file_close(file);
    vec_each(note, &spool->notes)
        free(note->text);
    vec_each(window, &spool->windows)
        free(window->suffix);
    vec_free(&spool->processes);
    vec_free(&spool->notes);
    vec_free(&spool->windows);
    vec_free(&spool->files);
    vec_free(&spool->appended);
    free(spool->info.host);
    free(spool->info.run);
    free(spool->info.step_marker);
    free(spool);
}
