/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Fences and the DRM scheduler, which all GPU drivers share. */
#pragma once

#include "bpf/tracepoints/activity.bpf.h"

/* Only within an ioctl: elsewhere it may be an interrupt's fence, and its driver has no name. */
SEC("raw_tp/dma_fence_init")
int fence_init(const __u64 *arguments)
{
    struct xb_visit *visit = visit_find();
    if (visit && visit->ioctl.record.start)
        work_submit(visit, ARGUMENT(struct dma_fence *, 0), XB_FENCE);
    return 0;
}

SEC("raw_tp/dma_fence_signaled")
int fence_signaled(const __u64 *arguments)
{
    return work_end(ARGUMENT(struct dma_fence *, 0), ARGUMENT(struct dma_fence *, 0));
}

SEC("raw_tp/dma_fence_destroy")
int fence_destroy(const __u64 *arguments)
{
    return work_end(ARGUMENT(struct dma_fence *, 0), NULL);
}

SEC("raw_tp/dma_fence_wait_start")
int fence_wait_start(const __u64 *arguments)
{
    wait_begin(ARGUMENT(struct dma_fence *, 0), XB_FENCE_WAIT);
    return 0;
}

SEC("raw_tp/dma_fence_wait_end")
int fence_wait_end(void *arguments)
{
    (void)arguments;
    wait_end(XB_FENCE_WAIT);
    return 0;
}

static __always_inline struct dma_fence *finished_fence(struct drm_sched_job *job)
{
    struct drm_sched_fence *fences = BPF_CORE_READ(job, s_fence);
    return MEMBER(fences, finished);
}

static __always_inline struct xb_activity *submit_job(struct drm_sched_job *job)
{
    struct xb_visit *visit = visit_begin();
    if (!visit)
        return NULL;
    struct drm_sched_fence *fences = BPF_CORE_READ(job, s_fence);
    work_forget(MEMBER(fences, scheduled));
    struct xb_activity *activity = work_submit(visit, finished_fence(job), XB_JOB);
    if (!activity)
        return NULL;
    struct drm_gpu_scheduler *scheduler = BPF_CORE_READ(job, sched);
    bpf_probe_read_kernel_str(activity->queue, sizeof(activity->queue),
                              BPF_CORE_READ(scheduler, name));
    if (!activity->node.driver[0] && bpf_core_field_exists(scheduler->dev)) {
        struct device *device = BPF_CORE_READ(scheduler, dev);
        activity_name_device(activity, device);
        bpf_probe_read_kernel_str(activity->node.driver, XB_NAME_SIZE,
                                  BPF_CORE_READ(device, driver, name));
    }
    return activity;
}

SEC("raw_tp/drm_sched_job")
int drm_queue(const __u64 *arguments)
{
    struct drm_sched_job *job = ARGUMENT(struct drm_sched_job *, 0);
    const struct xb_activity *known = work_find(finished_fence(job));
    if (!known || known->values[XB_KIND] != XB_JOB)
        submit_job(job);
    return 0;
}

SEC("raw_tp/drm_run_job")
int drm_run(const __u64 *arguments)
{
    work_started(finished_fence(ARGUMENT(struct drm_sched_job *, 0)));
    return 0;
}

/* The scheduler calls a job done at once if the driver gave it no fence of the hardware's. */
SEC("raw_tp/drm_sched_process_job")
int drm_done(const __u64 *arguments)
{
    struct drm_sched_fence *fences = ARGUMENT(struct drm_sched_fence *, 0);
    return work_end(MEMBER(fences, finished), BPF_CORE_READ(fences, parent));
}
