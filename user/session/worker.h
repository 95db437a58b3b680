/* A child of ours that writes profiles, while we go on with something that cannot wait. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/vec.h"

/* All zeroes is none. */
struct worker {
    pid_t pid;
    int answers; /* readable when worker_poll has something to do */
    VEC(char) answer;
};

/* Runs in the child, and must call worker_answer. What it does after that is not waited for. */
typedef void worker_task(void *context, int answers);

/* The child keeps the standard streams and the descriptors in `kept`, and no other. */
FALLIBLE worker_start(struct worker *worker, worker_task *task, void *context, const int *kept,
                      size_t kept_count);
/* Takes the error. */
void worker_answer(int answers, struct error *error, const string_vec *files);

/* Whether the answer is complete, or the child is dead. */
bool worker_poll(struct worker *worker);
/* Waits for the answer, appends its files and leaves no worker. The caller reaps the child. */
FALLIBLE worker_finish(struct worker *worker, string_vec *files);
