/* Multi-uprobe links, which Debian 12's libbpf and kernel headers do not know. */
#pragma once

#include <sys/types.h>

#include "base/alloc.h"

#define ATTACH_UPROBE_MULTI 48

struct multi_link {
    int program;
    const char *path;
    const uint64_t *offsets, *cookies;
    size_t count;
    bool on_return;
    pid_t pid;
    /* NULL for every probe but those of counted.h: with these the kernel writes to the target. */
    const uint64_t *reference_counters;
};

/* Gives the link's descriptor, or a negative errno value. */
int multi_link_create(const struct multi_link *link);
