/* Tells what level 2 left out. */
#include "runtimes/tensorflow/tensorflow.h"
#include "timeline/timeline.h"

static void close_stretch(struct thinning *thinning, const struct timeline *timeline, uint64_t end)
{
    uint64_t inside = thinning->types ? interval_overlap((struct interval){thinning->since, end},
                                                         timeline->window)
                                      : 0;
    thinning->time += inside;
    thinning->weighted_share += (double)inside * thinning->share;
    for (struct text rest = text_of(inside ? thinning->types : ""); rest.length;)
        names_intern(&thinning->left_out, text_split(&rest, ','));
    free(TAKE(thinning->types));
}

void thinning_note(struct thinning *thinning, const struct call *fact,
                   const struct timeline *timeline)
{
    struct text types = record_text(fact->record, THINNING_TYPES);
    uint64_t all = record_value(fact->record, THINNING_ALL_TIME);
    close_stretch(thinning, timeline, fact->record->start);
    thinning->since = fact->record->start;
    thinning->types = types.length ? xstrndup(types.data, types.length) : NULL;
    thinning->share =
        all ? (double)record_value(fact->record, THINNING_LEFT_OUT_TIME) / (double)all : 0;
}

void thinning_finish(struct thinning *thinning, struct timeline *timeline)
{
    close_stretch(thinning, timeline, FOREVER);
    if (!thinning->time)
        return;
    AUTO_FREE char *types = xstrdup("");
    vec_each(type, &thinning->left_out.texts) {
        AUTO_FREE char *earlier = types;
        types = xformat("%s%s%s", earlier, *earlier ? ", " : "", type->data);
    }
    double share = thinning->weighted_share / (double)thinning->time;
    double when = (double)thinning->time / (double)interval_length(timeline->window);
    struct plane *host = &timeline->planes.items[HOST_PLANE];
    vec_push(&host->stats, stat_text(timeline, "left_out", text_of(types)));
    vec_push(&host->stats, stat_real(timeline, "left_out_op_time_share", share));
    vec_push(&host->stats, stat_real(timeline, "left_out_window_share", when));
    /* For XProf's overview. It is no fault, so it does not go to stderr. */
    vec_push(&timeline->warnings,
             xformat(LEFT_OUT_NOTE
                     "for %.0f%% of the window, so their counts are too low: %s. They held %.1f%% "
                     "of op time while every op was recorded (--host-tracer-level 3 records all)",
                     when * 100, types, share * 100));
}

void thinning_free(struct thinning *thinning)
{
    free(thinning->types);
    names_free(&thinning->left_out);
}
