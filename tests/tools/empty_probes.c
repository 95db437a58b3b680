/* empty_probes PID FILE SYMBOL...: the benchmarks' floor. Puts an empty program on the entry and
 * the return of each function, says "ready", and holds them until its input ends. */
#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "capture/multi.h"
#include "target/symbols.h"

static struct error *attach(pid_t pid, const char *path, const char *name)
{
    AUTO(image) *image = NULL;
    TRY(image_open(open(path, O_RDONLY | O_CLOEXEC), &image));
    CLEANUP(matches_free) match_vec matches = {0};
    symbols_search(image, SCOPE_ALL, &name, 1, &matches);
    if (!matches.count)
        return error_new("%s has no %s", path, name);
    uint64_t address = matches.items[0].symbol.address;
    const struct segment *segment = image_segment(image, (struct extent){address, 1});
    uint64_t offset = segment->offset + address - segment->address;

    const struct bpf_insn nothing[] = {{.code = BPF_ALU64 | BPF_MOV}, {.code = BPF_JMP | BPF_EXIT}};
    struct bpf_prog_load_opts options = {.sz = sizeof(options),
                                         .expected_attach_type = ATTACH_UPROBE_MULTI};
    int program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, COUNT(nothing), &options);
    for (int on_return = 0; on_return < 2; on_return++) {
        struct multi_link link = {.program = program,
                                  .path = path,
                                  .offsets = &offset,
                                  .count = 1,
                                  .on_return = on_return,
                                  .pid = pid};
        if (multi_link_create(&link) < 0)
            return error_system(errno, "cannot probe %s", name);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    for (int i = 3; i < argc; i++)
        if (error_report(attach((pid_t)strtol(argv[1], NULL, 10), argv[2], argv[i])))
            return EXIT_FAILED;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        ;
    return 0;
}
