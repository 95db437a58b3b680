/* Takes the events out of a timeline in the order that XProf needs: plane by plane, line by line,
 * parents before children. Events on one line must nest, so one that overlaps another without
 * nesting, as fibers' spans do, moves to a spare line. */
#pragma once

#include "timeline/timeline.h"

typedef void event_visitor(void *context, const struct event *event);

/* Can be called once. The events' lines and planes are the timeline's. */
FALLIBLE lanes_each_event(struct timeline *timeline, event_visitor *visit, void *context);
