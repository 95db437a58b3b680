#include "session/dump.h"

#include <sys/wait.h>

#include "base/log.h"
#include "session/publish.h"

struct snapshot {
    struct session *session;
    struct spool *spool;
    const char *suffix;
};

static void append_open_call(void *context, const struct xb_record *call)
{
    const struct snapshot *snapshot = context;
    const struct live_source *source = &snapshot->session->recorder.sources.items[call->source];
    spool_append(snapshot->spool, source->watch->process_index, call);
}

static void convert(void *context, int answers)
{
    const struct snapshot *snapshot = context;
    CLEANUP(strings_free) string_vec files = {0};
    AS_CALLER(snapshot->session->caller);
    struct error *error =
        publish_run(&snapshot->session->output, snapshot->spool, NULL, snapshot->suffix, &files);
    worker_answer(answers, error, &files);
}

static struct error *open_as_caller(const struct session *session, struct spool **spool)
{
    AS_CALLER(session->caller);
    return spool_open(session->output.spool_fd, spool);
}

struct error *dump_start(struct session *session, struct interval window, const char *suffix,
                         const char *note, struct worker *worker)
{
    AUTO(spool) *spool = NULL;
    recorder_drain(&session->recorder);
    TRY(spool_flush(session->recorder.spool));
    if (!output_has_room(&session->output, spool_size(session->recorder.spool)))
        return error_remedy(error_new("the disk is almost full"), "free some space");
    TRY(open_as_caller(session, &spool));
    struct snapshot snapshot = {session, spool, suffix};
    /* In a job that hangs, the calls that are still running are what the user is after. */
    recorder_each_open_call(&session->recorder, ALL_PROCESSES, window.end, append_open_call,
                            &snapshot);
    spool->recorded = window;
    if (note)
        vec_push(&spool->notes, {ALL_PROCESSES, xformat("this profile was written as %s", note)});

    AUTO_VEC VEC(int) kept = {0};
    vec_push(&kept, session->output.logdir_fd);
    vec_push(&kept, session->output.runs_fd);
    vec_push(&kept, session->output.spool_fd);
    vec_each(file, &spool->files)
        vec_push(&kept, file->fd);
    return worker_start(worker, convert, &snapshot, kept.items, kept.count);
}

struct error *dump_finish(struct worker *worker, string_vec *files)
{
    pid_t pid = worker->pid;
    string_vec written = {0};
    struct error *error = worker_finish(worker, &written);
    waitpid(pid, NULL, 0);
    if (!written.count)
        return error ? error
                     : error_new("no profile was written: the job called none of the probed "
                                 "functions in the stretch that is kept");
    vec_each(file, &written)
        say("wrote %s", *file);
    strings_free(files);
    *files = written;
    return error;
}
