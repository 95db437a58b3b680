#include "spool/file.h"

#include "base/file.h"

#define READ_BUFFER ((size_t)512 * 1024)

struct error *spool_file_open(int folder, const char *name, struct spool_file *file)
{
    struct spool_header header;
    TRY(file_open_regular(folder, name, &file->fd, &file->size));
    if (!file_read_at(file->fd, &header, sizeof(header), 0))
        return NULL;
    if (memcmp(header.magic, SPOOL_MAGIC, sizeof(header.magic)) != 0)
        return error_new("its file %s is not part of a spool", name);
    if (header.version != SPOOL_VERSION)
        return error_remedy(
            error_new("it has format version %u, and this xprof-bpf reads version %d",
                      header.version, SPOOL_VERSION),
            "convert it with the release that wrote it, or a later one");
    return NULL;
}

void spool_file_close(struct spool_file *file)
{
    close_descriptor(&file->fd);
    file->fd = -1;
}

uint64_t spool_file_each(const struct spool_file *file, struct interval part, record_visitor *visit,
                         void *context)
{
    part =
        (struct interval){MAX(part.start, sizeof(struct spool_header)), MIN(part.end, file->size)};
    if (!interval_length(part))
        return 0;
    CLEANUP(stream_free)
    struct stream stream = stream_of(file->fd, part.start, part.end, READ_BUFFER);
    for (;;) {
        struct reader reader = stream_peek(&stream, sizeof(struct xb_record));
        const struct xb_record *record = reader_take(&reader, sizeof(*record));
        if (!record || !record_valid(record) || !(record = stream_take(&stream, record->size)) ||
            !record_valid(record))
            return part.end - stream.position;
        visit(context, record);
    }
}
