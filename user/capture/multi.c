#include "capture/multi.h"

#include <errno.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

int multi_link_create(const struct multi_link *link)
{
    struct {
        uint32_t program, target, attach_type, flags;
        uint64_t path, offsets, reference_counters, cookies;
        uint32_t count, on_return, pid, padding;
    } request = {
        .program = (uint32_t)link->program,
        .attach_type = ATTACH_UPROBE_MULTI,
        .path = (uintptr_t)link->path,
        .offsets = (uintptr_t)link->offsets,
        .reference_counters = (uintptr_t)link->reference_counters,
        .cookies = (uintptr_t)link->cookies,
        .count = (uint32_t)link->count,
        .on_return = link->on_return,
        .pid = (uint32_t)link->pid,
    };
    int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
    return fd < 0 ? -errno : fd;
}
