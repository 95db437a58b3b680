/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gaudi's driver. None of its tracepoints marks a submission or a completion. */
#pragma once

#include "bpf/tracepoints/activity.bpf.h"

struct mapping {
    struct device *device;
    __u64 address;
    __u64 kind; /* of the event that undoes it */
};

/* The process that made each mapping, since a worker may undo it. */
HASH_MAP(mappings, BPF_MAP_TYPE_LRU_HASH, XB_MAX_WORK, struct mapping, __u32);

static __always_inline void start_piece(struct xb_activity *activity, const struct mapping *mapping,
                                        __u64 size)
{
    activity_name_driver(activity, "habanalabs");
    if (!activity->node.device[0])
        activity_name_device(activity, mapping->device);
    activity->values[XB_ADDRESS] = mapping->address;
    activity->values[XB_SIZE] = size;
    activity->values[XB_PIECES] = 1;
}

/* The driver reports each page, and a gigabyte's would fill the ring. */
static __noinline int add_piece(struct xb_visit *visit, enum xb_activity_kind kind,
                                const struct mapping *mapping, __u64 size)
{
    struct xb_activity *run = &visit->memory;
    if (run->record.start && run->values[XB_KIND] == kind) {
        run->record.end = bpf_ktime_get_ns();
        run->values[XB_SIZE] += size;
        run->values[XB_PIECES]++;
        return 0;
    }
    if (run->record.start)
        activity_emit(run);
    visit_start(visit, run, kind);
    start_piece(run, mapping, size);
    if (!visit->ioctl.record.start)
        activity_emit(run);
    return 0;
}

static __always_inline int on_map(enum xb_activity_kind kind, struct mapping mapping, __u64 size)
{
    struct xb_visit *visit = visit_begin();
    if (!visit) {
        bpf_map_delete_elem(&mappings, &mapping);
        return 0;
    }
    __u32 pid = visible_pid(current_task());
    bpf_map_update_elem(&mappings, &mapping, &pid, BPF_ANY);
    return add_piece(visit, kind, &mapping, size);
}

static __always_inline int on_unmap(struct mapping mapping, __u64 size)
{
    const __u32 *maker = bpf_map_lookup_elem(&mappings, &mapping);
    const struct xb_target *target = maker ? bpf_map_lookup_elem(&targets, maker) : NULL;
    bpf_map_delete_elem(&mappings, &mapping);
    struct xb_visit *visit = visit_begin();
    if (visit)
        return add_piece(visit, mapping.kind, &mapping, size);
    if (target) {
        struct xb_activity piece;
        activity_start(&piece, target->source, 0, mapping.kind);
        start_piece(&piece, &mapping, size);
        activity_emit(&piece);
    }
    return 0;
}

/* All of them give the device, two addresses and a size. The device's own address is the second for
 * DMA, and the first for the MMU. */
#define DMA(undone_by)                                                                             \
    (struct mapping)                                                                               \
    {                                                                                              \
        ARGUMENT(struct device *, 0), arguments[2], undone_by                                      \
    }
#define MMU                                                                                        \
    (struct mapping)                                                                               \
    {                                                                                              \
        ARGUMENT(struct device *, 0), arguments[1], XB_MMU_UNMAP                                   \
    }

SEC("raw_tp/habanalabs_dma_alloc")
int hl_dma_alloc(const __u64 *arguments)
{
    return on_map(XB_DMA_ALLOC, DMA(XB_DMA_FREE), arguments[3]);
}

SEC("raw_tp/habanalabs_dma_free")
int hl_dma_free(const __u64 *arguments)
{
    return on_unmap(DMA(XB_DMA_FREE), arguments[3]);
}

SEC("raw_tp/habanalabs_dma_map_page")
int hl_dma_map(const __u64 *arguments)
{
    return on_map(XB_DMA_MAP, DMA(XB_DMA_UNMAP), arguments[3]);
}

SEC("raw_tp/habanalabs_dma_unmap_page")
int hl_dma_unmap(const __u64 *arguments)
{
    return on_unmap(DMA(XB_DMA_UNMAP), arguments[3]);
}

SEC("raw_tp/habanalabs_mmu_map")
int hl_mmu_map(const __u64 *arguments)
{
    return on_map(XB_MMU_MAP, MMU, ARGUMENT(__u32, 3));
}

SEC("raw_tp/habanalabs_mmu_unmap")
int hl_mmu_unmap(const __u64 *arguments)
{
    return on_unmap(MMU, ARGUMENT(__u32, 3));
}
