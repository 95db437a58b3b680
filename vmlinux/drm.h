/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Fences, the DRM scheduler, i915 and xe: only the fields that we read. */
#pragma once

#include "vmlinux/kernel.h"

struct dma_fence {
    __u64 context, seqno;
    int error;
} RELOCATED;

struct drm_device {
    struct device *dev;
} RELOCATED;

struct drm_file {
    struct pid *pid;
} RELOCATED;

struct drm_gem_object {
    struct drm_device *dev;
    unsigned long size;
} RELOCATED;

struct drm_gpu_scheduler {
    const char *name;
    struct device *dev;
} RELOCATED;

struct drm_sched_fence {
    struct dma_fence scheduled, finished;
    struct dma_fence *parent; /* the hardware's */
} RELOCATED;

struct drm_sched_job {
    struct drm_gpu_scheduler *sched;
    struct drm_sched_fence *s_fence;
} RELOCATED;

struct drm_i915_private {
    struct drm_device drm;
} RELOCATED;

struct intel_engine_cs {
    struct drm_i915_private *i915;
    char name[8];
} RELOCATED;

struct i915_request {
    struct dma_fence fence;
    struct intel_engine_cs *engine;
} RELOCATED;

struct drm_gpuvm {
    struct drm_device *drm;
} RELOCATED;

struct drm_gpuva {
    struct drm_gpuvm *vm;
    struct {
        __u64 addr, range;
    } va;
} RELOCATED;

struct ttm_buffer_object {
    struct drm_gem_object base;
} RELOCATED;

struct xe_file {
    struct drm_file *drm;
} RELOCATED;

struct xe_vm {
    struct drm_gpuvm gpuvm;
    struct xe_file *xef;
} RELOCATED;

struct xe_vma {
    struct drm_gpuva gpuva;
} RELOCATED;

struct xe_bo {
    struct ttm_buffer_object ttm;
    struct xe_vm *vm;
} RELOCATED;

struct xe_exec_queue {
    char name[16];
} RELOCATED;

struct xe_sched_job {
    struct drm_sched_job drm;
    struct xe_exec_queue *q;
    struct dma_fence *fence;
} RELOCATED;
