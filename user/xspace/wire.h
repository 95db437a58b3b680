/* The framing of protocol buffers, for the messages that are too large to hold in memory. What is
 * inside the frames is packed and unpacked by protobuf-c. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/file.h"

/* The streamed fields of proto/xspace.proto. */
enum {
    SPACE_PLANES = 1
};
enum {
    PLANE_NAME = 2,
    PLANE_LINES = 3,
    PLANE_EVENT_KINDS = 4,
    PLANE_STAT_KINDS = 5,
    PLANE_STATS = 6
};
enum {
    LINE_ID = 1,
    LINE_NAME = 2,
    LINE_ORIGIN = 3,
    LINE_EVENTS = 4
};
enum {
    SPACE_ERRORS = 2,
    SPACE_WARNINGS = 3,
    SPACE_HOSTNAMES = 4
};

/* Begins a nested message of unknown length, and gives what wire_end needs. */
uint64_t wire_begin(struct sink *sink, unsigned field);
void wire_end(struct sink *sink, uint64_t begun);
/* Writes a message as a field, or with `field` 0, its own fields into the current message. */
void wire_put(struct sink *sink, unsigned field, const ProtobufCMessage *message);
/* Faster, for a message that is sure to take less than WIRE_SMALL bytes. */
void wire_put_small(struct sink *sink, unsigned field, const ProtobufCMessage *message);
#define WIRE_SMALL 16384

struct field {
    unsigned number;
    bool nested;         /* has a length: a message, a string or bytes */
    uint64_t value;      /* if not nested */
    uint64_t start, end; /* if nested, in the file */
};

/* Reads the next field before `end` and moves past it. False at `end`, or short of it if the data
 * is not a protocol buffer. */
bool wire_next(struct stream *stream, uint64_t end, struct field *field);
