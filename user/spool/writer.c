#include "spool/writer.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"

struct spool_writer {
    struct sink index, calls;
};

static struct error *create_file(int folder, const char *name, struct sink *sink)
{
    struct spool_header header = {.magic = SPOOL_MAGIC, .version = SPOOL_VERSION};
    sink->fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (sink->fd < 0)
        return error_system(errno, "cannot create the spool's file %s", name);
    sink_write(sink, &header, sizeof(header));
    return NULL;
}

struct error *spool_writer_create(int folder, const struct capture_info *info,
                                  struct spool_writer **out)
{
    AUTO(spool_writer) *writer = NEW(struct spool_writer);
    *writer = (struct spool_writer){sink_of(-1), sink_of(-1)};
    TRY(create_file(folder, SPOOL_INDEX, &writer->index));
    TRY(create_file(folder, SPOOL_CALLS "00000001", &writer->calls));

    struct record_buffer buffer;
    record_start(&buffer, SPOOL_CAPTURE, 0, CAPTURE_VALUES);
    record_set(&buffer, CAPTURE_UNIX_OFFSET, info->unix_offset);
    record_set_text(&buffer, CAPTURE_HOST, text_of(info->host));
    record_set_text(&buffer, CAPTURE_RUN, text_of(info->run));
    record_set(&buffer, CAPTURE_RUN_IS_NAMED, info->run_is_named);
    record_set_text(&buffer, CAPTURE_STEP_MARKER,
                    text_of(info->step_marker ? info->step_marker : ""));
    record_set(&buffer, CAPTURE_FIRST_STEP, info->steps.first);
    record_set(&buffer, CAPTURE_LAST_STEP, info->steps.last);
    record_set(&buffer, CAPTURE_HOST_LEVEL, info->host_level);
    record_set(&buffer, CAPTURE_ORIGIN, info->origin);
    spool_write(writer, &buffer.record);
    TRY(spool_flush(writer));
    *out = TAKE(writer);
    return NULL;
}

void spool_writer_destroy(struct spool_writer *writer)
{
    if (!writer)
        return;
    close_descriptor(&writer->index.fd);
    close_descriptor(&writer->calls.fd);
    sink_free(&writer->index);
    sink_free(&writer->calls);
    free(writer);
}

void spool_write(struct spool_writer *writer, const struct xb_record *record)
{
    bool is_call = record->type == XB_RECORD_CALL;
    /* A call must not reach the disk before the source that explains it. */
    if (is_call && writer->index.used)
        sink_flush(&writer->index);
    sink_write(is_call ? &writer->calls : &writer->index, record, record->size);
}

void spool_write_process(struct spool_writer *writer, uint32_t index, uint32_t pid,
                         const char *name)
{
    struct record_buffer buffer;
    record_start(&buffer, SPOOL_PROCESS, 0, PROCESS_VALUES);
    record_set(&buffer, PROCESS_INDEX, index);
    record_set(&buffer, PROCESS_PID, pid);
    record_set_text(&buffer, PROCESS_NAME, text_of(name));
    spool_write(writer, &buffer.record);
}

void spool_write_source(struct spool_writer *writer, uint16_t id, const struct source *source)
{
    struct record_buffer buffer;
    record_start(&buffer, SPOOL_SOURCE, id, SOURCE_VALUES);
    record_set(&buffer, SOURCE_PROCESS, source->process);
    record_set_text(&buffer, SOURCE_RUNTIME, text_of(source->runtime));
    record_set(&buffer, SOURCE_KIND, source->kind);
    record_set_text(&buffer, SOURCE_NAME, text_of(source->name));
    record_set(&buffer, SOURCE_EMULATED, source->emulated_traps);
    record_set(&buffer, SOURCE_STEPPED, source->stepped_traps);
    spool_write(writer, &buffer.record);
}

void spool_write_note(struct spool_writer *writer, uint32_t process, const char *text)
{
    struct record_buffer buffer;
    record_start(&buffer, SPOOL_NOTE, 0, NOTE_VALUES);
    record_set(&buffer, NOTE_PROCESS, process);
    record_set_text(&buffer, NOTE_TEXT, text_of(text));
    spool_write(writer, &buffer.record);
}

static void write_during(struct spool_writer *writer, struct record_buffer *buffer,
                         struct interval when)
{
    buffer->record.start = when.start;
    buffer->record.end = MAX(when.start, when.end);
    spool_write(writer, &buffer->record);
}

void spool_write_loss(struct spool_writer *writer, uint16_t source, struct interval when,
                      uint64_t count)
{
    struct record_buffer buffer;
    record_start(&buffer, SPOOL_LOSS, source, 1);
    record_set(&buffer, 0, count);
    write_during(writer, &buffer, when);
}

void spool_write_moment(struct spool_writer *writer, enum spool_type type, uint64_t time)
{
    struct record_buffer buffer;
    record_start(&buffer, type, 0, 0);
    write_during(writer, &buffer, (struct interval){time, time});
}

void spool_write_window(struct spool_writer *writer, struct interval window, const char *suffix)
{
    struct record_buffer buffer;
    record_start(&buffer, SPOOL_WINDOW, 0, 1);
    record_set_text(&buffer, 0, text_of(suffix));
    write_during(writer, &buffer, window);
}

void spool_write_costs(struct spool_writer *writer, struct probe_costs costs)
{
    struct record_buffer buffer;
    record_start(&buffer, SPOOL_COSTS, 0, COST_VALUES);
    record_set(&buffer, COST_EMULATED, costs.emulated);
    record_set(&buffer, COST_STEPPED, costs.stepped);
    spool_write(writer, &buffer.record);
}

struct error *spool_flush(struct spool_writer *writer)
{
    int errnum = sink_flush(&writer->index);
    if (!errnum)
        errnum = sink_flush(&writer->calls);
    return errnum ? error_system(errnum, "cannot write the spool") : NULL;
}

uint64_t spool_size(const struct spool_writer *writer)
{
    return sink_position(&writer->index) + sink_position(&writer->calls);
}
