/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the tracepoint programs share with the user side. Records are stored in spools, so the enums
 * only grow. */
#pragma once

#include "bpf/abi.h"

#define XB_MAX_TARGETS 4096
#define XB_MAX_THREADS 16384
#define XB_MAX_WORK 16384
#define XB_MAX_NODES 256
#define XB_NAME_SIZE 16

struct xb_target {
    __u64 since;
    __u64 source;
};

/* By source. */
struct xb_outlet {
    __u32 live; /* when cleared, the source's open records are left to the tracer */
    __u32 lost;
};

/* ---- Scheduling ---- */

enum {
    XB_PAUSE_THREAD,
    XB_PAUSE_RUNNABLE, /* when it could have run again, or 0 if it is still blocked */
    XB_PAUSE_CAUSE,
    XB_PAUSE_CPU, /* that it then got */
    XB_PAUSE_VALUES
};

enum xb_pause_cause {
    XB_PREEMPTED,
    XB_SLEPT,
    XB_SLEPT_DEEPLY, /* not to be woken by a signal, as for a disk */
    XB_NEW_THREAD,
    XB_CAUSE_UNSEEN, /* it began before the capture */
};

/* A thread's time off the CPU. `start` is 0 while it runs. */
struct xb_pause {
    struct xb_record record;
    __u64 values[XB_PAUSE_VALUES];
    __u64 cpu_time; /* that the thread had used by `start` */
    char name[XB_NAME_SIZE];
};

/* ---- Drivers ---- */

enum xb_activity_kind {
    XB_IOCTL,
    XB_FENCE_WAIT,
    XB_REQUEST_WAIT,
    XB_FENCE,
    XB_JOB,
    XB_BUFFER_MOVE,
    XB_DEVICE_FAULT,
    XB_CPU_FAULT,
    XB_DMA_ALLOC,
    XB_DMA_FREE,
    XB_DMA_MAP,
    XB_DMA_UNMAP,
    XB_MMU_MAP,
    XB_MMU_UNMAP,
    XB_ACTIVITY_KINDS
};

enum {
    XB_KIND,
    XB_DRIVER,
    XB_DEVICE,
    XB_QUEUE,
    XB_RESULT, /* an ioctl's result, or a fence's error */
    XB_DETAILS,
    XB_ACTIVITY_VALUES = XB_DETAILS + 4,

    /* An ioctl. */
    XB_REQUEST = XB_DETAILS,
    XB_SUBMITTED, /* whether it made a job or a fence */

    /* A job, a fence or a wait for one. */
    XB_CONTEXT = XB_DETAILS,
    XB_SEQNO,
    XB_STARTED, /* when it was handed to the hardware, or 0 */
    XB_ENDLESS, /* whether it left the driver's books without a sign of completion */

    /* Memory. */
    XB_SIZE = XB_DETAILS,
    XB_ADDRESS,
    XB_PIECES,
    XB_MOVED_FROM = XB_ADDRESS,
    XB_MOVED_TO,
};

/* An accelerator's character device. */
struct xb_node {
    char driver[XB_NAME_SIZE], device[XB_NAME_SIZE];
};

/* `start` is 0 in an unused one, and `tid` is 0 if no thread of the process was there. */
struct xb_activity {
    struct xb_record record;
    __u64 values[XB_ACTIVITY_VALUES];
    struct xb_node node;
    char queue[2 * XB_NAME_SIZE];
};

/* What one thread is doing in a driver. */
struct xb_visit {
    struct xb_activity ioctl, fence_wait, request_wait;
    struct xb_activity memory; /* a run of like events within the ioctl */
};
