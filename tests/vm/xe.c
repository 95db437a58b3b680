// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A test double for a driver that we cannot read: it has xe's name and none of its structures. */
#ifdef __KERNEL__
#include <linux/module.h>

MODULE_DESCRIPTION("A test double for a driver with another layout");
MODULE_LICENSE("Dual BSD/GPL");
#endif
