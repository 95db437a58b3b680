/* From the loaded programs to the window's opening: --wait, --delay and --start-at. */
#pragma once

#include "session/session.h"

/* Fails if --start-at is too long past. */
FALLIBLE start_check_time(struct session *session);
/* Waits as asked, probes the targets and sets the recorder's `began`. Fails if a signal or the
 * job's end comes first. */
FALLIBLE start_recording(struct session *session);
