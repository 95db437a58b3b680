/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stand-ins for tracepoints that neither of Debian's kernels has. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM accelerators_trace

#if !defined(ACCELERATORS_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define ACCELERATORS_TRACE_H

#include <linux/tracepoint.h>

/* clang-format off */
DECLARE_EVENT_CLASS(stand_in, TP_PROTO(void *first, void *second), TP_ARGS(first, second),
                    TP_STRUCT__entry(__field(void *, first)),
                    TP_fast_assign(__entry->first = first;), TP_printk("%p", __entry->first));
/* clang-format on */

DEFINE_EVENT(stand_in, drm_sched_job_queue, TP_PROTO(void *a, void *b), TP_ARGS(a, b));
DEFINE_EVENT(stand_in, drm_sched_job_run, TP_PROTO(void *a, void *b), TP_ARGS(a, b));
DEFINE_EVENT(stand_in, drm_sched_job_done, TP_PROTO(void *a, void *b), TP_ARGS(a, b));
DEFINE_EVENT(stand_in, i915_request_in, TP_PROTO(void *a, void *b), TP_ARGS(a, b));

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#include <trace/define_trace.h>
