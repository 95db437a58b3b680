#include "cli/options.h"

#include "runtimes/runtime.h"

struct inputs {
    void *own;
    struct settings *settings;
};

error_t option_result(struct error *error)
{
    if (error)
        exit((int)error_report(error));
    return 0;
}

static error_t hand_out_inputs(int key, char *argument, struct argp_state *state)
{
    (void)argument;
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    const struct inputs *inputs = state->input;
    void **next = state->child_inputs;
    *next++ = inputs->own;
    for (size_t i = 0; i < registry_count(option_group); i++)
        *next++ = inputs->settings;
    registry_each(runtime, runtime)
        if (runtime->options)
            *next++ = runtime_options(inputs->settings, runtime);
    return 0;
}

void options_parse(const struct argp *own, void *input, int argc, char **argv,
                   struct settings *settings)
{
    AUTO_VEC VEC(struct argp_child) children = {0};
    vec_push(&children, {own});
    registry_each(group, option_group)
        vec_push(&children, {group->argp});
    registry_each(runtime, runtime)
        if (runtime->options)
            vec_push(&children, {runtime->options});
    vec_push(&children, {0});

    int count = 1;
    while (count < argc && strcmp(argv[count], "--") != 0)
        count++;
    if (count + 1 < argc)
        settings->command = argv + count + 1;
    const struct argp all = {.parser = hand_out_inputs, .children = children.items};
    argp_parse(&all, count, argv, 0, NULL, &(struct inputs){input, settings});
}
