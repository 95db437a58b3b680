/* Reads a spool, which may be cut off or damaged. */
#pragma once

#include "base/error.h"
#include "base/vec.h"
#include "spool/format.h"

struct spool_process {
    uint32_t pid;
    char *name; /* NULL if the spool never defined this index */
};

struct spool_note {
    uint32_t process;
    char *text;
};

struct spool_loss {
    uint16_t source;
    struct interval when;
    uint64_t count;
};

struct spool_window {
    struct interval interval;
    char *suffix;
};

struct spool {
    int folder; /* borrowed */
    struct capture_info info;
    struct interval recorded; /* `end` is 0 if the capture was interrupted */
    struct probe_costs costs;
    VEC(struct spool_process) processes;
    VEC(struct source) sources; /* `runtime` is NULL for an undefined one */
    VEC(struct spool_note) notes;
    VEC(struct spool_loss) losses;
    VEC(struct spool_window) windows;
    string_vec call_files;
    uint64_t damaged_bytes; /* that the last spool_each had to skip */
};

FALLIBLE spool_open(int folder, struct spool **spool);
void spool_destroy(struct spool *spool);
DEFINE_AUTO(spool)

typedef void record_visitor(void *context, const struct xb_record *record);

/* Visits the index's records and then the calls. All are valid, and aligned to 8 bytes. */
FALLIBLE spool_each(struct spool *spool, record_visitor *visit, void *context);
/* Deletes the spool's own files from the folder. */
void spool_remove(int folder);
