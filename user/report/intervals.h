/* Sets of moments, as sorted and disjoint intervals. */
#pragma once

#include "timeline/steps.h"

/* Sorts any intervals and joins those that touch. */
void intervals_normalise(interval_vec *set);
/* Union, intersection and difference of normalised sets, in place. */
void intervals_add(interval_vec *set, const interval_vec *other);
void intervals_keep(interval_vec *set, const interval_vec *other);
void intervals_remove(interval_vec *set, const interval_vec *other);
uint64_t intervals_length(const interval_vec *set);
/* How much of a normalised set lies within `bounds`. */
uint64_t intervals_within(const interval_vec *set, struct interval bounds);

/* Of `count` sorted values, the smallest that at least `fraction` of them do not exceed. */
uint64_t percentile(const uint64_t *sorted, size_t count, double fraction);
int compare_u64(const void *left, const void *right);
