/* The host's accelerators, as sysfs lists them. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"
#include "bpf/tracepoints/abi.h"

struct node {
    dev_t number;
    char name[32]; /* such as renderD128 */
    struct xb_node names;
};

typedef VEC(struct node) node_vec;

/* Leaves out graphics devices that can only show pictures, such as a server's console. */
node_vec nodes_find(void);
