/* Writes a timeline as an XSpace, in bounded memory. */
#pragma once

#include "timeline/timeline.h"

/* Uses up the timeline's events. `fd` must be seekable. */
FALLIBLE xspace_encode(struct timeline *timeline, int fd);
