/* One capture, from the attach to the published run. */
#pragma once

#include "session/command.h"
#include "session/output.h"

struct session {
    const struct settings *settings;
    const struct caller *caller;
    struct recorder recorder;
    struct output output;
    VEC(struct target *) targets;
    struct command command;
    struct inheritance inheritance;
    int signals;
    uint64_t progress_shown;
};

/* Blocks SIGINT, SIGTERM and SIGHUP, any of which then ends the recording. */
struct session *session_create(const struct settings *settings, const struct caller *caller);
/* Returns once the probes are gone, which on old kernels takes a while. */
void session_destroy(struct session *session);
DEFINE_AUTO(session)

/* Records, and gives the paths of the files that it wrote. Fails if there are none. */
FALLIBLE session_run(struct session *session, string_vec *files);
