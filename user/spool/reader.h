/* Reads a spool, which may be cut off or damaged. */
#pragma once

#include "spool/file.h"

struct spool_process {
    uint32_t pid;
    char *name;                         /* NULL if the spool never defined this index */
    struct interval in_index, in_calls; /* where its records lie, counting bytes across files */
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
    struct capture_info info;
    struct interval recorded; /* `end` is 0 if the capture was interrupted */
    struct probe_costs costs;
    VEC(struct spool_process) processes;
    VEC(struct source) sources; /* `runtime` is NULL for an undefined one */
    VEC(struct spool_note) notes;
    VEC(struct spool_loss) losses;
    VEC(struct spool_window) windows;
    uint64_t damaged_bytes; /* that the last spool_each had to skip */

    VEC(struct spool_file) files; /* the index, then the chunks */
    record_list appended;
    uint16_t stamp; /* of the selected process, or 0 */
    bool surveyed;
};

/* What is read later is the spool as it is now, even if a writer goes on. */
FALLIBLE spool_open(int folder, struct spool **spool);
void spool_destroy(struct spool *spool);
DEFINE_AUTO(spool)

/* Narrows `sources`, `losses` and spool_each to one process, as processes may share source ids. */
FALLIBLE spool_select(struct spool *spool, uint32_t process);
/* Adds a call after the last, in memory only. */
void spool_append(struct spool *spool, uint32_t process, const struct xb_record *call);

/* Visits the index's records and then the calls. All are valid, and aligned to 8 bytes. */
FALLIBLE spool_each(struct spool *spool, record_visitor *visit, void *context);
/* Deletes the spool's own files from the folder. */
void spool_remove(int folder);
