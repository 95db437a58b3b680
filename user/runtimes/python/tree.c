#include "runtimes/python/tree.h"

/* A node's key is its caller, function and line. */
#define NODE_BITS 20
#define FUNCTION_BITS 20
#define LINE_BITS 24
#define MAX_FUNCTION_BYTES ((size_t)16 << 20)

struct xb_record *tree_record(const struct tree *tree, struct record_buffer *buffer,
                              enum python_tag tag, unsigned value_count)
{
    record_start(buffer, tag == TAG_RUN ? XB_RECORD_CALL : SPOOL_FACT, tree->source, value_count);
    record_set(buffer, 0, tag);
    return &buffer->record;
}

static uint32_t function_of(struct tree *tree, const struct code *code)
{
    AUTO_FREE char *key =
        xformat("%u %zu %s%s", code->head.first_line, strlen(code->name), code->name, code->file);
    uint32_t number = names_find(&tree->functions, text_of(key));
    if (number || tree->functions.bytes > MAX_FUNCTION_BYTES ||
        (tree->functions.texts.count + 1) >> FUNCTION_BITS)
        return number;
    number = names_intern(&tree->functions, text_of(key));

    struct record_buffer buffer;
    tree_record(tree, &buffer, TAG_FUNCTION, FUNCTION_VALUES);
    record_set(&buffer, FUNCTION_NUMBER, number);
    record_set_text(&buffer, FUNCTION_NAME, text_of(code->name));
    record_set_text(&buffer, FUNCTION_FILE, text_of(code->file));
    record_set(&buffer, FUNCTION_LINE, code->head.first_line);
    tree->write(tree->context, &buffer.record);
    return number;
}

uint32_t tree_node(struct tree *tree, uint32_t caller, struct code *code, uint32_t line)
{
    if (!code->function)
        code->function = function_of(tree, code);
    line = line >> LINE_BITS ? 0 : line;
    uint64_t key = ((uint64_t)caller << FUNCTION_BITS | code->function) << LINE_BITS | line;
    const uint64_t *known = map_find(&tree->nodes, key);
    if (known)
        return (uint32_t)*known;
    uint32_t number = (uint32_t)tree->nodes.count + 1;
    if (!code->function || number >> NODE_BITS) {
        tree->overflowed = true;
        return 0;
    }
    *map_at(&tree->nodes, key) = number;

    struct record_buffer buffer;
    tree_record(tree, &buffer, TAG_NODE, NODE_VALUES);
    record_set(&buffer, NODE_NUMBER, number);
    record_set(&buffer, NODE_CALLER, caller);
    record_set(&buffer, NODE_FUNCTION, code->function);
    record_set(&buffer, NODE_LINE, line);
    tree->write(tree->context, &buffer.record);
    return number;
}

void tree_free(struct tree *tree)
{
    names_free(&tree->functions);
    map_free(&tree->nodes);
}
