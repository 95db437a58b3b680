// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Programs on the kernel's own tracepoints. They are raw ones, which need no tracefs. The first
 * word of a program's name is its group, and user/capture/tracepoints.c loads only the groups it
 * needs.
 */
#include "bpf/tracepoints/habanalabs.bpf.h"
#include "bpf/tracepoints/intel_gpu.bpf.h"
#include "bpf/tracepoints/ioctls.bpf.h"
#include "bpf/tracepoints/sched.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";
