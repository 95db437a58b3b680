#include "spool/reader.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/file.h"

#define READ_BUFFER ((size_t)512 * 1024)

static struct error *each_in_file(struct spool *spool, const char *name, record_visitor *visit,
                                  void *context)
{
    AUTO_CLOSE int fd = -1;
    uint64_t size;
    TRY(file_open_regular(spool->folder, name, &fd, &size));
    CLEANUP(stream_free) struct stream stream = stream_of(fd, 0, size, READ_BUFFER);
    const struct spool_header *header = stream_take(&stream, sizeof(*header));
    if (!header)
        return NULL;
    if (memcmp(header->magic, SPOOL_MAGIC, sizeof(header->magic)) != 0)
        return error_new("its file %s is not part of a spool", name);
    if (header->version != SPOOL_VERSION)
        return error_remedy(
            error_new("it has format version %u, and this xprof-bpf reads version %d",
                      header->version, SPOOL_VERSION),
            "convert it with the release that wrote it, or a later one");
    for (;;) {
        struct reader reader = stream_peek(&stream, sizeof(struct xb_record));
        const struct xb_record *record = reader_take(&reader, sizeof(*record));
        if (!record || !record_valid(record) || !(record = stream_take(&stream, record->size)) ||
            !record_valid(record))
            break;
        visit(context, record);
    }
    spool->damaged_bytes += size - stream.position;
    return NULL;
}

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

static string_vec list_call_files(int folder)
{
    string_vec names = {0};
    struct dirent **entries = NULL;
    int count = scandirat(folder, ".", &entries, is_call_file, alphasort);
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
    spool->folder = folder;
    TRY(each_in_file(spool, SPOOL_INDEX, load, spool));
    if (!spool->info.host)
        return error_new("its index is empty or damaged");
    spool->call_files = list_call_files(folder);
    *out = TAKE(spool);
    return NULL;
}

struct error *spool_each(struct spool *spool, record_visitor *visit, void *context)
{
    spool->damaged_bytes = 0;
    TRY(each_in_file(spool, SPOOL_INDEX, visit, context));
    vec_each(name, &spool->call_files)
        TRY(each_in_file(spool, *name, visit, context));
    return NULL;
}

void spool_remove(int folder)
{
    CLEANUP(strings_free) string_vec names = list_call_files(folder);
    vec_each(name, &names)
        unlinkat(folder, *name, 0);
    unlinkat(folder, SPOOL_INDEX, 0);
}

void spool_destroy(struct spool *spool)
{
    vec_each(process, &spool->processes)
        free(process->name);
    vec_each(source, &spool->sources) {
        free(source->runtime);
        free(source->name);
    }
    vec_each(note, &spool->notes)
        free(note->text);
    vec_each(window, &spool->windows)
        free(window->suffix);
    vec_free(&spool->processes);
    vec_free(&spool->sources);
    vec_free(&spool->notes);
    vec_free(&spool->losses);
    vec_free(&spool->windows);
    strings_free(&spool->call_files);
    free(spool->info.host);
    free(spool->info.run);
    free(spool->info.step_marker);
    free(spool);
}
