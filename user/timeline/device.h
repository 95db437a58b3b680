/* The device side of a profile: /device:GPU:n planes with one line for each queue.
 *
 * A runtime reports, in the order of the calls, what was submitted, and later what it has learned:
 * the device's own times, or a wait that the work must have ended by. Each piece of work becomes
 * one event, whose `timing` stat says what is known:
 *
 *   device   It lasts from the device's start to the device's end.
 *   bound    It lasts from its submission to the end of the first wait that covers it. If one wait
 *            is the first for several pieces, each is an instant, and one more event, with
 *            `batch_size`, holds the bound for all of them.
 *   none     No wait was seen. It is an instant.
 *
 * docs/level-zero.md lists the stats. */
#pragma once

#include "timeline/timeline.h"

enum work_kind {
    WORK_KERNEL,
    WORK_COPY,
    WORK_FILL,
    WORK_OPAQUE, /* a list or graph whose contents are unknown */
};

enum copy_direction {
    COPY_UNKNOWN,
    COPY_TO_DEVICE,
    COPY_TO_HOST,
    COPY_ON_DEVICE,
    COPY_ON_HOST,
};

struct device_work {
    enum work_kind kind;
    uint32_t name; /* from timeline_name; copies and fills are named for you */
    uint32_t op;   /* from timeline_op_at; if 0, the op that holds the submitting call */
    uint32_t grid[3], block[3]; /* zeroes if unknown */
    uint64_t bytes;             /* 0 if unknown */
    enum copy_direction direction;
    uint64_t launch; /* from device_launch, if an earlier call launched it; otherwise 0 */
};

/* Names a submitted piece of work. Later work on a queue has a higher ticket. */
typedef uint64_t work_ticket;
#define NO_TICKET 0

/* All zeroes is an empty one. Keep it in the interpreter's state. */
struct devices {
    VEC(struct device_queue) queues;
    uint64_t timed, bounded, unwaited; /* pieces of work in the profile, by `timing` */
    uint64_t overlapping;              /* bounds that are kept out of XProf's tables */
};

/* Adds a queue to /device:GPU:`device` and gives its number, from 1. Its line, which is named
 * `name`, and the plane appear with their first work. */
uint32_t device_add_queue(struct devices *devices, uint32_t device, const char *name);

/* `call` is the submitting call's event, started but not yet added. The first work of a call gives
 * it `correlation_id` and the tail of the arrow. Work of calls outside the window is not shown. */
work_ticket device_submit(struct devices *devices, struct timeline *timeline, uint32_t queue,
                          const struct device_work *work, struct event *call);

/* For a call that only records work, which another will submit: makes it the arrow's tail. */
uint64_t device_launch(struct timeline *timeline, struct event *call);

/* The ticket of the queue's latest work, or NO_TICKET. */
work_ticket device_latest(const struct devices *devices, uint32_t queue);

/* Each of these ignores NO_TICKET, and work that is so old that it has been written. */
/* This work had ended by `time`. */
void device_ended(struct devices *devices, work_ticket ticket, uint64_t time);
/* So had everything before it on its queue. */
void device_ended_through(struct devices *devices, work_ticket ticket, uint64_t time);
/* The device's own times for the work, on the host's clock. */
void device_timed(struct devices *devices, work_ticket ticket, struct interval when);
/* The device's own time for all the work after `after` and up to `last`, on one queue, where only
 * the length is known. It is drawn as early as it can have run, and has `placed` = "earliest".
 * Several pieces form a batch. `after` may be NO_TICKET: from the queue's first work. */
void device_elapsed(struct devices *devices, work_ticket after, work_ticket last, uint64_t length);

/* Adds what was held back, and each plane's Steps line. Call it from `finish`. */
void devices_finish(struct devices *devices, struct timeline *timeline);
void devices_free(struct devices *devices);

/* XProf's name for such a copy, such as "MemcpyHToD". */
const char *copy_name(enum copy_direction direction);
