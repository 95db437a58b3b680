/* What a finished wait proves. Streams wait for each other's events, so a wait for one stream or
 * event may cover work on several.
 *
 * A place is any number that grows with a stream's work: a time during the capture, and a ticket
 * during conversion. */
#pragma once

#include "base/clock.h"
#include "base/map.h"
#include "base/vec.h"

/* With more streams than this, a wait proves less than it could, but nothing false. */
#define MAX_FRONTIER 8

struct point {
    uint64_t stream, place;
};

/* The work up to each point comes before whatever has this frontier. */
struct frontier {
    struct point points[MAX_FRONTIER];
    size_t count;
    uint64_t since; /* when the call that last changed it returned */
    uint64_t tag;   /* of an event: what order_record was given */
};

/* All zeroes is an empty one. */
struct order {
    struct map events, streams; /* 1 + an index in `frontiers` */
    VEC(struct frontier) frontiers;
};

/* An event's first point is the one that it was recorded at. */
void order_record(struct order *order, uint64_t event, struct point point, struct interval call,
                  uint64_t tag);
/* The stream's later work waits for the event. */
void order_wait(struct order *order, uint64_t stream, uint64_t event, struct interval call);
void order_forget_event(struct order *order, uint64_t event);
void order_forget_stream(struct order *order, uint64_t stream);

/* For a call that began at `now`. Empty if nothing is known, or another thread was changing it. */
struct frontier order_of_event(const struct order *order, uint64_t event, uint64_t now);
/* Likewise, with the stream's own point first. */
struct frontier order_of_stream(const struct order *order, struct point point, uint64_t now);
void order_free(struct order *order);
