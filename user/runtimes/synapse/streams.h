/* The device's plane, from the calls that submit to streams, record events and wait. */
#pragma once

#include "runtimes/synapse/order.h"
#include "timeline/device.h"

/* All zeroes is an empty one. */
struct streams {
    struct devices devices;
    struct order order;   /* places are tickets */
    struct map by_handle; /* 1 + an index in `all` */
    VEC(struct stream_state) all;
};

/* The number of the call's stream, from 1 in the order of first sight; 0 if it has none. */
uint32_t streams_number(struct streams *streams, const struct call *call);
/* `event` is the call's own, not yet added. */
void streams_submit(struct streams *streams, struct timeline *timeline, const struct call *call,
                    const struct device_work *work, struct event *event);
/* For work that the profile leaves out, whose time must not be given to other work. */
void streams_skip(struct streams *streams, const struct call *call);
/* Learns from any other call that succeeded. */
void streams_follow(struct streams *streams, const struct call *call);
void streams_free(struct streams *streams);
