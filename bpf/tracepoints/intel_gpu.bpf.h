/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The i915 and xe drivers. */
#pragma once

#include "bpf/tracepoints/fences.bpf.h"

static __always_inline struct dma_fence *request_fence(const __u64 *arguments)
{
    struct i915_request *request = ARGUMENT(struct i915_request *, 0);
    return MEMBER(request, fence);
}

/* Unlike i915_request_add, this leaves out the driver's own requests. */
SEC("raw_tp/i915_request_queue")
int i915_queue(const __u64 *arguments)
{
    struct xb_visit *visit = visit_begin();
    struct xb_activity *job = visit ? work_submit(visit, request_fence(arguments), XB_JOB) : NULL;
    if (!job)
        return 0;
    struct intel_engine_cs *engine = BPF_CORE_READ(ARGUMENT(struct i915_request *, 0), engine);
    activity_name_driver(job, "i915");
    activity_name_device(job, BPF_CORE_READ(engine, i915, drm.dev));
    BPF_CORE_READ_STR_INTO(&job->queue, engine, name);
    return 0;
}

SEC("raw_tp/i915_request_in")
int i915_in(const __u64 *arguments)
{
    work_started(request_fence(arguments));
    return 0;
}

/* Fires before the fence of a request that nobody waited for is signalled. */
SEC("raw_tp/i915_request_retire")
int i915_retire(const __u64 *arguments)
{
    return work_end(request_fence(arguments), request_fence(arguments));
}

SEC("raw_tp/i915_request_wait_begin")
int i915_wait_begin(const __u64 *arguments)
{
    wait_begin(request_fence(arguments), XB_REQUEST_WAIT);
    return 0;
}

SEC("raw_tp/i915_request_wait_end")
int i915_wait_end(void *arguments)
{
    (void)arguments;
    wait_end(XB_REQUEST_WAIT);
    return 0;
}

static __always_inline struct drm_sched_job *scheduler_job(const __u64 *arguments)
{
    struct xe_sched_job *job = ARGUMENT(struct xe_sched_job *, 0);
    return MEMBER(job, drm);
}

SEC("raw_tp/xe_sched_job_exec")
int xe_exec(const __u64 *arguments)
{
    struct xe_sched_job *job = ARGUMENT(struct xe_sched_job *, 0);
    struct xb_activity *activity = submit_job(scheduler_job(arguments));
    if (!activity)
        return 0;
    work_forget(BPF_CORE_READ(job, fence));
    activity_name_driver(activity, "xe");
    BPF_CORE_READ_STR_INTO(&activity->queue, job, q, name);
    return 0;
}

SEC("raw_tp/xe_sched_job_run")
int xe_run(const __u64 *arguments)
{
    work_started(finished_fence(scheduler_job(arguments)));
    return 0;
}

SEC("raw_tp/xe_sched_job_set_error")
int xe_set_error(const __u64 *arguments)
{
    struct xb_activity *activity = work_find(finished_fence(scheduler_job(arguments)));
    if (activity)
        activity->values[XB_RESULT] =
            (__s64)BPF_CORE_READ(ARGUMENT(struct xe_sched_job *, 0), fence, error);
    return 0;
}

/* The process that the address space belongs to, or NULL if it is the driver's own. */
static __always_inline struct task_struct *owner_of(struct xe_vm *vm)
{
    if (!bpf_core_field_exists(vm->xef))
        return NULL;
    struct pid___tasks *pid = (struct pid___tasks *)BPF_CORE_READ(vm, xef, drm, pid);
    char *link = (char *)BPF_CORE_READ(pid, tasks[0].first);
    return link ? (void *)(link - bpf_core_field_offset(struct task_struct___more, pid_links))
                : NULL;
}

/* Workers handle faults, and any process may evict a buffer, so memory counts for its owner. Only
 * where that is unknown does it count for the current process. */
static __always_inline bool start_memory(struct xb_activity *activity, struct xe_vm *vm,
                                         struct drm_device *device, enum xb_activity_kind kind)
{
    struct task_struct *owner = owner_of(vm);
    const struct xb_target *target = target_of(owner ? owner : current_task());
    if (!target)
        return false;
    activity_start(activity, target->source,
                   target == target_of(current_task()) ? visible_tid(current_task()) : 0, kind);
    activity_name_driver(activity, "xe");
    activity_name_device(activity, BPF_CORE_READ(device, dev));
    return true;
}

static __always_inline bool start_buffer(struct xb_activity *activity, struct xe_bo *buffer,
                                         enum xb_activity_kind kind)
{
    if (!start_memory(activity, BPF_CORE_READ(buffer, vm), BPF_CORE_READ(buffer, ttm.base.dev),
                      kind))
        return false;
    activity->values[XB_SIZE] = BPF_CORE_READ(buffer, ttm.base.size);
    return true;
}

SEC("raw_tp/xe_bo_move")
int xe_move(const __u64 *arguments)
{
    struct xb_activity move;
    bool lacks_source = ARGUMENT(__u8, 3); /* a new buffer, which is only cleared */
    if (!lacks_source && start_buffer(&move, ARGUMENT(struct xe_bo *, 0), XB_BUFFER_MOVE)) {
        move.values[XB_MOVED_TO] = ARGUMENT(__u32, 1);
        move.values[XB_MOVED_FROM] = ARGUMENT(__u32, 2);
        activity_emit(&move);
    }
    return 0;
}

SEC("raw_tp/xe_bo_cpu_fault")
int xe_cpu_fault(const __u64 *arguments)
{
    struct xb_activity fault;
    if (start_buffer(&fault, ARGUMENT(struct xe_bo *, 0), XB_CPU_FAULT))
        activity_emit(&fault);
    return 0;
}

SEC("raw_tp/xe_vma_pagefault")
int xe_page_fault(const __u64 *arguments)
{
    struct xe_vma *range = ARGUMENT(struct xe_vma *, 0);
    struct drm_gpuvm *space = BPF_CORE_READ(range, gpuva.vm);
    struct xe_vm *vm = (void *)((char *)space - bpf_core_field_offset(struct xe_vm, gpuvm));
    struct xb_activity fault;
    if (start_memory(&fault, vm, BPF_CORE_READ(space, drm), XB_DEVICE_FAULT)) {
        fault.values[XB_ADDRESS] = BPF_CORE_READ(range, gpuva.va.addr);
        fault.values[XB_SIZE] = BPF_CORE_READ(range, gpuva.va.range);
        activity_emit(&fault);
    }
    return 0;
}
