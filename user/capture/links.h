/* Places and removes probes, through multi-uprobe links or else one perf event for each.
 *
 * The kernel removes them all if the tracer dies. Removing waits for a grace period, a tenth of a
 * second for each link, so it happens on other threads. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "bpf/abi.h"

struct placement {
    uint64_t offset; /* in the file */
    union xb_site does;
    bool on_return;
};

struct bpf_program;
struct links;
/* The probes of one links_attach. */
struct link;

struct links *links_create(struct bpf_program *program, bool multi);
/* Closes what is open, and waits for all of it. */
void links_destroy(struct links *links);
bool links_are_multi(const struct links *links);

/* Places all of the probes, in order but return probes first, or none of them. */
FALLIBLE links_attach(struct links *links, pid_t pid, int file, const struct placement *placements,
                      size_t count, struct link **link);
void links_close(struct links *links, struct link *link);
void links_close_all(struct links *links);
/* Whether a link that was closed may still be in place. */
bool links_are_closing(struct links *links);
