/* Lists that the linker assembles, so that a runtime, a verb or a part of the report joins the
 * program with one line in its own file. Entries come in the order of their files' paths. */
#pragma once

#include <stddef.h>

// NOLINTBEGIN(bugprone-macro-parentheses): `entry` is being declared

/* Declares the list of `struct type`. It may be empty. */
#define DECLARE_REGISTRY(type)                                                                     \
    extern const struct type *const __start_all_##type[] __attribute__((weak));                    \
    extern const struct type *const __stop_all_##type[] __attribute__((weak))

#define REGISTER(type, object)                                                                     \
    static const struct type *const registered_##object                                            \
        __attribute__((used, section("all_" #type))) = &(object)

#define registry_count(type) ((size_t)(__stop_all_##type - __start_all_##type))
#define registry_at(type, index) (__start_all_##type[index])

#define registry_each(entry, type)                                                                 \
    for (const struct type *const *at_##entry = __start_all_##type, *entry;                        \
         at_##entry < __stop_all_##type && (entry = *at_##entry); at_##entry++)

// NOLINTEND(bugprone-macro-parentheses)
