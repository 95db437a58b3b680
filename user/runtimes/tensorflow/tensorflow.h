/* TensorFlow: probes.c says what is probed, events.c what the calls mean. */
#pragma once

#include "runtimes/runtime.h"

/* Stored in spools, as are the values' places: only append. */
enum tf_kind {
    TF_OP = 1,        /* OP_* */
    TF_ASYNC_OP,      /* the same; the span is the op's start, not its completion */
    TF_FUNCTION,      /* value 0: the name of a function, or of an op on the slow path */
    TF_SESSION_RUN,   /* no values */
    TF_EAGER,         /* value 0: the name of the op or function */
    TF_ITERATOR,      /* value 0: its prefix, such as Iterator::Root::Prefetch::Batch */
    TF_FETCH,         /* FETCH_* */
    TF_MAKE_ITERATOR, /* no values */
    TF_TRACEME,       /* TRACEME_*; see runtimes/traceme.h */
};

enum {
    OP_NODE,
    OP_TYPE,
    OP_NAME
};
enum {
    FETCH_ITERATOR,
    FETCH_END_FLAG,
    FETCH_AT_END
};

void tf_inspect(struct watch *watch, struct module *module);
void tf_end(struct watch *watch);
void tf_free_watch(struct watch *watch);

#define TF_LAYOUTS 3

struct tf_watch {
    /* The reads that the target's accessors gave; the origin is 0 until then. */
    struct xb_read layouts[TF_LAYOUTS];
    bool framework_seen;
    VEC(struct module *) waiting; /* for the framework library and its accessors */
};

void tf_mark(const struct call *call, struct marks *marks);
bool tf_is_function(struct text name);
