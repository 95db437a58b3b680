/* Reads the C++ objects of Intel's driver out of the target, knowing them by their RTTI, which
 * survives stripping. */
#pragma once

#include "base/map.h"
#include "target/process.h"

enum object_class {
    CLASS_NONE, /* not an object with RTTI */
    CLASS_OTHER,
    CLASS_KERNEL,
    CLASS_KERNEL_DATA,
    CLASS_KERNEL_DESCRIPTOR,
    CLASS_EVENT,
    CLASS_EVENT_POOL,
    CLASS_ALLOCATION,
    CLASS_LIST,
    CLASS_IMMEDIATE_LIST,
    CLASS_QUEUE,
    CLASS_DEVICE,
    CLASS_HARDWARE,
    CLASS_DRIVER,
};

#define WORD_SIZE ((int32_t)sizeof(uint64_t))

struct objects {
    const struct process *process;
    struct map classes; /* by vtable */
};

#define OBJECT_MAX_WORDS 512

/* The start of an object, or all of it and no more where malloc's header tells its size. */
struct object {
    uint64_t address;
    size_t count;
    uint64_t words[OBJECT_MAX_WORDS];
};

/* 0 if it cannot be read. */
uint64_t objects_word(const struct objects *objects, uint64_t address);
enum object_class objects_class_of_vtable(struct objects *objects, uint64_t vtable);
enum object_class objects_class_at(struct objects *objects, uint64_t address);

/* Leaves `count` 0 if there is nothing to read. */
void object_read(const struct objects *objects, uint64_t address, struct object *object);
/* The index of the first member that points at an object of this class, or 0. */
size_t object_member(struct objects *objects, const struct object *object,
                     enum object_class wanted);

/* How a handle leads to its object. It is the same for all handles of a process. */
struct handle_form {
    bool wrapped; /* by the loader, which keeps the driver's handle at `offset` */
    int32_t offset;
    int32_t base; /* from the driver's handle to the object's start */
};

uint64_t handle_object(const struct objects *objects, struct handle_form form, uint64_t handle);
/* Finds the form in which the handle leads to an object of this class. */
bool handle_find_form(struct objects *objects, uint64_t handle, enum object_class wanted,
                      struct handle_form *form);
/* The form that the object's handle has unless the loader wraps it. */
struct handle_form handle_bare_form(const struct object *object);
