#include "xspace/wire.h"

enum wire_type {
    VARINT = 0,
    FIXED64 = 1,
    NESTED = 2,
    FIXED32 = 5
};

/* A varint may be padded, so a length can be filled in afterwards. */
#define PADDED_LENGTH 5
#define MAX_FIELD_HEADER 20

static uint8_t nested_tag(unsigned field)
{
    return (uint8_t)(field << 3 | NESTED);
}

uint64_t wire_begin(struct sink *sink, unsigned field)
{
    uint8_t header[1 + PADDED_LENGTH] = {nested_tag(field)};
    sink_write(sink, header, sizeof(header));
    return sink_position(sink);
}

void wire_end(struct sink *sink, uint64_t begun)
{
    uint64_t length = sink_position(sink) - begun;
    uint8_t bytes[PADDED_LENGTH];
    for (int i = 0; i < PADDED_LENGTH; i++)
        bytes[i] = (uint8_t)((length >> 7 * i & 0x7f) | (i + 1 < PADDED_LENGTH ? 0x80 : 0));
    sink_patch(sink, begun - PADDED_LENGTH, bytes, sizeof(bytes));
}

void wire_put(struct sink *sink, unsigned field, const ProtobufCMessage *message)
{
    AUTO_FREE uint8_t *packed = xcalloc(protobuf_c_message_get_packed_size(message), 1);
    uint64_t begun = field ? wire_begin(sink, field) : 0;
    sink_write(sink, packed, protobuf_c_message_pack(message, packed));
    if (field)
        wire_end(sink, begun);
}

void wire_put_small(struct sink *sink, unsigned field, const ProtobufCMessage *message)
{
    uint8_t *out = sink_room(sink, 3 + WIRE_SMALL);
    size_t size = protobuf_c_message_pack(message, out + 2);
    out[0] = nested_tag(field);
    out[1] = (uint8_t)size;
    if (size >= 0x80) {
        memmove(out + 3, out + 2, size);
        out[1] |= 0x80;
        out[2] = (uint8_t)(size >> 7);
    }
    sink->used += 2 + (size >= 0x80) + size;
}

bool wire_next(struct stream *stream, uint64_t end, struct field *field)
{
    if (stream->position >= end)
        return false;
    struct reader reader = stream_peek(stream, MIN(MAX_FIELD_HEADER, end - stream->position));
    size_t available = reader.left;
    uint64_t tag = reader_varint(&reader);
    *field = (struct field){.number = (unsigned)(tag >> 3), .nested = (tag & 7) == NESTED};
    if ((tag & 7) == VARINT || field->nested)
        field->value = reader_varint(&reader);
    else if ((tag & 7) == FIXED64 || (tag & 7) == FIXED32)
        reader_take(&reader, (tag & 7) == FIXED64 ? 8 : 4);
    else
        return false;
    field->start = field->end = stream->position + (available - reader.left);
    if (reader.failed || !field->number || (field->nested && field->value > end - field->start))
        return false;
    if (field->nested)
        field->end += field->value;
    stream->position = field->end;
    return true;
}
