/* To add a verb, define one in a new file and write REGISTER(verb, its_name). */
#pragma once

#include <argp.h>

#include "base/caller.h"
#include "base/registry.h"
#include "base/vec.h"

struct verb {
    const char *name;
    const char *summary; /* one line, for --help */
    /* argv[0] is "xprof-bpf NAME". */
    FALLIBLE (*run)(int argc, char **argv, const struct caller *caller);
};

DECLARE_REGISTRY(verb);

/* What runs when no verb is given. */
FALLIBLE record_main(int argc, char **argv, const struct caller *caller);

/* Prints the summary of files that were just written, and how to open them. */
void print_outcome(const char *logdir, const string_vec *files);
