/* Reads one file of a spool. */
#pragma once

#include "base/error.h"
#include "spool/format.h"

struct spool_file {
    int fd;
    uint64_t size; /* when it was opened */
};

#define WHOLE_FILE ((struct interval){0, UINT64_MAX})

typedef void record_visitor(void *context, const struct xb_record *record);

/* Checks its header. It must be closed even after a failure. */
FALLIBLE spool_file_open(int folder, const char *name, struct spool_file *file);
void spool_file_close(struct spool_file *file);
/* Visits the records in a range of bytes. Gives how many at its end were cut off or damaged. */
uint64_t spool_file_each(const struct spool_file *file, struct interval part, record_visitor *visit,
                         void *context);
