#include "report/intervals.h"

#include <math.h>

static int by_start(const void *left, const void *right)
{
    return ORDER(((const struct interval *)left)->start, ((const struct interval *)right)->start);
}

void intervals_normalise(interval_vec *set)
{
    vec_sort(set, by_start);
    size_t kept = 0;
    vec_each(next, set) {
        if (kept && next->start <= set->items[kept - 1].end)
            set->items[kept - 1].end = MAX(set->items[kept - 1].end, next->end);
        else
            set->items[kept++] = *next;
    }
    set->count = kept;
}

void intervals_add(interval_vec *set, const interval_vec *other)
{
    vec_each(interval, other)
        vec_push(set, *interval);
    intervals_normalise(set);
}

void intervals_keep(interval_vec *set, const interval_vec *other)
{
    interval_vec common = {0};
    for (size_t i = 0, j = 0; i < set->count && j < other->count;) {
        struct interval a = set->items[i];
        struct interval b = other->items[j];
        if (interval_overlap(a, b))
            vec_push(&common, {MAX(a.start, b.start), MIN(a.end, b.end)});
        i += a.end <= b.end;
        j += a.end > b.end;
    }
    vec_free(set);
    *set = common;
}

void intervals_remove(interval_vec *set, const interval_vec *other)
{
    AUTO_VEC interval_vec rest = {0};
    vec_push(&rest, {0, FOREVER});
    vec_each(interval, other) {
        vec_last(&rest)->end = interval->start;
        vec_push(&rest, {interval->end, FOREVER});
    }
    intervals_keep(set, &rest);
}

uint64_t intervals_length(const interval_vec *set)
{
    return intervals_within(set, (struct interval){0, FOREVER});
}

uint64_t intervals_within(const interval_vec *set, struct interval bounds)
{
    size_t first = 0;
    for (size_t high = set->count; first < high;) {
        size_t middle = (first + high) / 2;
        if (set->items[middle].end <= bounds.start)
            first = middle + 1;
        else
            high = middle;
    }
    uint64_t length = 0;
    for (size_t i = first; i < set->count && set->items[i].start < bounds.end; i++)
        length += interval_overlap(set->items[i], bounds);
    return length;
}

uint64_t percentile(const uint64_t *sorted, size_t count, double fraction)
{
    size_t rank = (size_t)ceil(fraction * (double)count);
    return count ? sorted[MIN(MAX(rank, 1), count) - 1] : 0;
}

int compare_u64(const void *left, const void *right)
{
    return ORDER(*(const uint64_t *)left, *(const uint64_t *)right);
}
