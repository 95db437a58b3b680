#include "sites/accessor.h"

#include "sites/graph.h"

#define MAX_ACCESSOR_SIZE 128

/* A register that holds no chain from an argument has the origin XB_FROM_NOTHING. */
static bool apply(const struct instruction *is, struct xb_read registers[REG_COUNT])
{
    struct xb_read chain = registers[is->move.from];
    int64_t offset = chain.offsets[chain.hops] + is->move.delta;
    if (is->move.kind == MOVE_NONE || llabs(offset) > INT32_MAX)
        return false;
    chain.offsets[chain.hops] = (int32_t)offset;
    if (is->move.kind == MOVE_LOAD && chain.hops++ == XB_MAX_HOPS)
        return false;
    if (is->move.kind == MOVE_UNTAG) {
        if (!chain.hops || offset)
            return false;
        chain.untag |= 1U << (chain.hops - 1);
    }
    for (int reg = 0; reg < REG_COUNT; reg++)
        if (is->writes & REG_BIT(reg))
            registers[reg] = (struct xb_read){0};
    registers[is->move.to] = chain;
    return true;
}

struct error *accessor_decode(struct decoder *decoder, const struct image *image,
                              struct extent function, struct xb_read *read)
{
    uint8_t code[MAX_ACCESSOR_SIZE];
    if (function.size > sizeof(code) || !image_read(image, function.address, code, function.size))
        return error_new("it is too long for a plain accessor");
    struct xb_read registers[REG_COUNT] = {0};
    for (uint8_t i = 0; i < REGISTER_ARGUMENTS; i++)
        registers[argument_registers[i]] = (struct xb_read){.origin = XB_FROM_ARGUMENT, .index = i};

    struct instruction is;
    for (uint64_t at = 0;
         decode(decoder, code + at, function.size - at, function.address + at, &is);
         at += is.size) {
        if (is.flow == FLOW_RETURN && registers[RAX].origin == XB_FROM_ARGUMENT) {
            *read = registers[RAX];
            return NULL;
        }
        if (is.flow != FLOW_PADDING && (is.flow != FLOW_PLAIN || !apply(&is, registers)))
            break;
    }
    return error_new("it is not a plain chain of loads");
}

struct error *accessor_virtual_slot(struct decoder *decoder, const struct image *image,
                                    struct extent wrapper, int32_t *offset)
{
    CLEANUP(graph_free) struct graph graph = {0};
    TRY(graph_build(decoder, image, wrapper, &graph));
    *offset = 0;
    vec_each(node, &graph.nodes) {
        const struct instruction *is = &node->is;
        if (is->flow != FLOW_CALL_INDIRECT || is->reference || !node->reached)
            continue;
        if (is->indexed || is->displacement <= 0 || (*offset && *offset != is->displacement))
            return error_new("it makes several kinds of indirect call");
        *offset = is->displacement;
    }
    return *offset ? NULL : error_new("it makes no virtual call");
}
