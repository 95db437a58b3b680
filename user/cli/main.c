#include "cli/verb.h"

const char *argp_program_version = "xprof-bpf " VERSION;

int main(int argc, char **argv)
{
    argp_err_exit_status = EXIT_USAGE;
    CLEANUP(caller_free) struct caller caller = caller_find();
    registry_each(verb, verb) {
        if (argc > 1 && strcmp(argv[1], verb->name) == 0) {
            AUTO_FREE char *name = xformat("xprof-bpf %s", verb->name);
            argv[1] = name;
            return (int)error_report(verb->run(argc - 1, argv + 1, &caller));
        }
    }
    argv[0] = "xprof-bpf";
    return (int)error_report(record_main(argc, argv, &caller));
}
