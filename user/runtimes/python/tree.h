/* Numbers the stacks of a capture, and spools each part when it is first seen. See records.h. */
#pragma once

#include "base/names.h"
#include "runtimes/python/code.h"
#include "runtimes/python/records.h"
#include "spool/reader.h"

struct tree {
    record_visitor *write;
    void *context;
    uint16_t source;
    struct names functions;
    struct map nodes;
    bool overflowed;
};

/* The node for a line of `code` that is called from node `caller`. 0 if the tree is full. */
uint32_t tree_node(struct tree *tree, uint32_t caller, struct code *code, uint32_t line);
/* Starts one of the tree's source's records. */
struct xb_record *tree_record(const struct tree *tree, struct record_buffer *buffer,
                              enum python_tag tag, unsigned value_count);
void tree_free(struct tree *tree);
