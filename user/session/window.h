/* The recording loop: drains the ring until something closes the window. */
#pragma once

#include "session/session.h"

/* Waits out --delay. Fails if a signal or the targets' exit comes first. */
FALLIBLE window_delay(struct session *session);
/* Returns with the recorder's `stop_cause` or `failure` set. */
void window_record(struct session *session);
