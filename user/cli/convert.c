#include <errno.h>
#include <fcntl.h>

#include "cli/options.h"
#include "cli/verb.h"
#include "session/publish.h"

struct request {
    const char *input, *logdir;
};

static const struct argp_option options[] = {
    {"output-dir", 'o', "LOGDIR", 0, "The folder to give to XProf or TensorBoard"},
    {"logdir", 0, NULL, OPTION_ALIAS},
    {0},
};

static error_t parse(int key, char *argument, struct argp_state *state)
{
    struct request *request = state->input;
    if (key == 'o')
        request->logdir = argument;
    else if (key == ARGP_KEY_ARG && !request->input)
        request->input = argument;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static struct error *convert_spool(const struct request *request, string_vec *files)
{
    AUTO_CLOSE int spool = open(request->input, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (spool < 0 || faccessat(spool, SPOOL_INDEX, R_OK, 0) < 0)
        return error_remedy(error_system(errno, "cannot read %s as a spool", request->input),
                            "give the folder ending in .spool that the capture left in its logdir");
    CLEANUP(output_close) struct output output = OUTPUT_CLOSED;
    TRY(output_open(request->logdir, &output));
    TRY(publish_spool(&output, spool, files));
    return files->count ? NULL
                        : error_remedy(error_new("no profile was written: %s holds no calls",
                                                 request->input),
                                       "record again");
}

static struct error *run(int argc, char **argv, const struct caller *caller)
{
    static const struct argp argp = {options, parse, "INPUT -o LOGDIR",
                                     "Finish an interrupted capture. INPUT is the .spool folder "
                                     "that it left, which is not changed."};
    struct request request = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &request);
    if (!request.input || !request.logdir || !*request.logdir)
        return error_remedy(
            error_usage("no %s is given", request.input ? "folder for the profile" : "input"),
            "try `xprof-bpf convert INPUT -o LOGDIR`");
    TRY(caller_become(caller));
    CLEANUP(strings_free) string_vec files = {0};
    TRY(convert_spool(&request, &files));
    print_outcome(request.logdir, &files);
    return NULL;
}

static const struct verb convert = {"convert", "finish an interrupted capture", run};
REGISTER(verb, convert);
