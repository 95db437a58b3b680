/* Writes a spool. A failure to write is kept, and spool_flush reports it. */
#pragma once

#include "base/error.h"
#include "spool/format.h"

struct spool_writer;

/* Creates the files in an empty folder. */
FALLIBLE spool_writer_create(int folder, const struct capture_info *info,
                             struct spool_writer **writer);
void spool_writer_destroy(struct spool_writer *writer);
DEFINE_AUTO(spool_writer)

void spool_write(struct spool_writer *writer, const struct xb_record *record);
void spool_write_process(struct spool_writer *writer, uint32_t index, uint32_t pid,
                         const char *name);
void spool_write_source(struct spool_writer *writer, uint16_t id, const struct source *source);
void spool_write_note(struct spool_writer *writer, uint32_t process, const char *text);
void spool_write_loss(struct spool_writer *writer, uint16_t source, struct interval when,
                      uint64_t count);
/* SPOOL_BEGUN or SPOOL_ENDED. */
void spool_write_moment(struct spool_writer *writer, enum spool_type type, uint64_t time);
void spool_write_window(struct spool_writer *writer, struct interval window, const char *suffix);
void spool_write_costs(struct spool_writer *writer, struct probe_costs costs);

FALLIBLE spool_flush(struct spool_writer *writer);
uint64_t spool_size(const struct spool_writer *writer);
