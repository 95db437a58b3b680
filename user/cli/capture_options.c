/* What to record, for how long, and where to put it. */
#include "cli/options.h"
#include "timeline/marks.h"

#define MEGABYTE ((uint64_t)1 << 20)
#define MIN_RING ((uint64_t)64 << 10)
#define MAX_RING ((uint64_t)1 << 30)
#define MAX_PID (1 << 22)
#define MAX_RUN_NAME 100
#define MAX_MARKER 1000

enum {
    DELAY = 256,
    STEPS,
    STEP_MARKER,
    HOST_LEVEL,
    DEVICE_LEVEL,
    PROBE,
    MAX_SIZE,
    LINKS,
    KEEP_SPOOL
};

static const struct argp_option options[] = {
    {.doc = "What to trace:", .group = GROUP_TARGET},
    {"pid", 'p', "PID[,PID...]", 0, "Attach to these running processes"},
    {.doc = "Where to write:", .group = GROUP_OUTPUT},
    {"output-dir", 'o', "LOGDIR", 0, "The folder to give to XProf or TensorBoard"},
    {"logdir", 0, NULL, OPTION_ALIAS},
    {"session-name", 's', "NAME", 0, "Name the run (default: the time of day)"},
    {.doc = "When (default: until Ctrl-C, or the job's end):", .group = GROUP_WINDOW},
    {"duration", 'd', "TIME", 0, "Stop after this long: 500ms, 10s, 2m"},
    {"delay", DELAY, "TIME", 0, "Wait this long before placing any probe"},
    {"steps", STEPS, "N|A-B", 0, "Keep N steps, or steps A to B; the first after the attach is 1"},
    {"step-marker", STEP_MARKER, "REGEX", 0,
     "Start a step at each event whose name matches, and do not infer steps"},
    {.doc = "What to record:", .group = GROUP_CONTENT},
    {"host-tracer-level", HOST_LEVEL, "0-3", 0,
     "1: steps, function calls and input waits; 2 (default): also ops and iterators; 3: "
     "everything"},
    {"device-tracer-level", DEVICE_LEVEL, "0-1", 0, "0 leaves out the work of devices (default 1)"},
    {"probe", PROBE, "LIBRARY:SYMBOL", 0,
     "Also time this function; may be repeated, and SYMBOL may end in *"},
    {.doc = "Budgets:", .group = GROUP_BUDGET},
    {"buffer-size", 'b', "MB", 0, "The kernel's ring, rounded up to a power of two (default 16)"},
    {"max-size", MAX_SIZE, "SIZE", 0, "Stop when the recording is this large (default 1G)"},
    {.doc = "For finding faults:", .group = GROUP_RARE},
    {"verbose", 'v', NULL, 0, "List each probe, and show libbpf's messages"},
    {"links", LINKS, "auto|perf", 0, "Use perf-event links, as on old kernels"},
    {"keep-spool", KEEP_SPOOL, NULL, 0, "Keep the raw recording"},
    {0},
};

/* Separated by commas, or by the blanks that pgrep and pidof print. */
static struct error *parse_pids(char *list, struct settings *settings)
{
    if (!list[strspn(list, ", \n")])
        return error_remedy(error_usage("-p: no pid is given"),
                            "find the job's with `pgrep -af python`");
    for (char *item; (item = strsep(&list, ", \n"));) {
        uint64_t pid;
        if (!*item)
            continue;
        TRY(parse_integer("-p", item, 1, MAX_PID, &pid));
        bool known = false;
        vec_each(earlier, &settings->pids)
            known |= *earlier == (pid_t)pid;
        if (!known)
            vec_push(&settings->pids, (pid_t)pid);
    }
    return NULL;
}

/* The last colon that is not part of a "::". */
static struct error *parse_probe(char *text, struct settings *settings)
{
    char *colon = NULL;
    for (char *at = text; (at = strchr(at, ':')); at += at[1] == ':' ? 2 : 1)
        colon = at[1] == ':' ? colon : at;
    if (!colon || colon == text || !colon[1] || colon[1] == '*')
        return error_remedy(error_usage("--probe: '%s' is not LIBRARY:SYMBOL", text),
                            "write it like libc.so.6:read or libmodel.so:model::forward");
    *colon = '\0';
    vec_push(&settings->probes, {text, colon + 1});
    return NULL;
}

static struct error *parse_marker(const char *text, struct settings *settings)
{
    CLEANUP(marks_free) struct marks trial = {0};
    if (!*text || strlen(text) > MAX_MARKER)
        return error_remedy(error_usage("--step-marker: the expression is empty or too long"),
                            "give 1 to %d characters", MAX_MARKER);
    settings->step_marker = text;
    return marks_init(&trial, text);
}

static struct error *parse_level(const char *option, const char *text, unsigned max,
                                 unsigned *level)
{
    uint64_t value;
    TRY(parse_integer(option, text, 0, max, &value));
    *level = (unsigned)value;
    return NULL;
}

static struct error *parse_window(const char *text, struct settings *settings)
{
    TRY(parse_duration("-d", text, &settings->duration));
    return settings->duration ? NULL
                              : error_remedy(error_usage("-d: '%s' leaves no time to record", text),
                                             "leave -d out to record until Ctrl-C");
}

static struct error *parse_bytes(const char *option, const char *text, uint64_t unit,
                                 struct range allowed, uint64_t *bytes)
{
    TRY(parse_size(option, text, unit, bytes));
    if (*bytes >= allowed.first && *bytes <= allowed.last)
        return NULL;
    bool small = *bytes < allowed.first;
    return error_remedy(error_usage("%s: '%s' is too %s", option, text, small ? "small" : "large"),
                        "give at %s %s", small ? "least" : "most",
                        format_size(small ? allowed.first : allowed.last).text);
}

static struct error *parse_run_name(const char *text, struct settings *settings)
{
    settings->run_name = text;
    if (*text && *text != '.' && strlen(text) <= MAX_RUN_NAME && !strpbrk(text, "/:,\\") &&
        text_is_clean(text_of(text)))
        return NULL;
    return error_remedy(error_usage("-s: '%s' cannot name a run", text),
                        "give up to %d characters, with no leading dot and none of / \\ : ,",
                        MAX_RUN_NAME);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct settings *settings = state->input;
    switch (key) {
    case 'p':
        return option_result(parse_pids(argument, settings));
    case 'o':
        settings->logdir = argument;
        return option_result(
            *argument ? NULL : error_remedy(error_usage("-o: the name is empty"), "give a folder"));
    case 's':
        return option_result(parse_run_name(argument, settings));
    case 'd':
        return option_result(parse_window(argument, settings));
    case DELAY:
        return option_result(parse_duration("--delay", argument, &settings->delay));
    case STEPS:
        return option_result(parse_range("--steps", argument, &settings->steps));
    case STEP_MARKER:
        return option_result(parse_marker(argument, settings));
    case HOST_LEVEL:
        return option_result(
            parse_level("--host-tracer-level", argument, 3, &settings->host_level));
    case DEVICE_LEVEL:
        return option_result(
            parse_level("--device-tracer-level", argument, 1, &settings->device_level));
    case PROBE:
        return option_result(parse_probe(argument, settings));
    case 'b':
        return option_result(parse_bytes("-b", argument, MEGABYTE,
                                         (struct range){MIN_RING, MAX_RING}, &settings->ring_size));
    case MAX_SIZE:
        return option_result(parse_bytes(
            "--max-size", argument, 1, (struct range){MIN_RING, UINT64_MAX}, &settings->max_size));
    case LINKS:
        settings->perf_links = strcmp(argument, "perf") == 0;
        return option_result(
            settings->perf_links || strcmp(argument, "auto") == 0
                ? NULL
                : error_remedy(error_usage("--links: '%s' is not allowed", argument),
                               "give auto or perf"));
    case KEEP_SPOOL:
        settings->keep_spool = true;
        return 0;
    case 'v':
        settings->verbose = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {options, parse};
static const struct option_group capture_options = {&argp};
REGISTER(option_group, capture_options);
