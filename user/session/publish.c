#include "session/publish.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "runtimes/runtime.h"
#include "timeline/replay.h"
#include "xspace/encode.h"

#define MAX_ATTEMPTS 100000

/* XProf caches what it has shown beside the files, so an earlier run's folder is never reused. */
static struct error *make_run_folder(struct run *run, const char *file)
{
    AUTO_FREE char *base = output_file_name(run->wanted_name);
    for (int attempt = 1; attempt <= MAX_ATTEMPTS; attempt++) {
        AUTO_FREE char *name = attempt == 1 ? xstrdup(base) : xformat("%s_%d", base, attempt);
        AUTO_FREE char *path = xformat("%s/%s", name, file);
        struct stat status;
        bool made = mkdirat(run->output->runs_fd, name, 0777) == 0;
        if (!made && errno != EEXIST)
            break;
        if (made ||
            (run->shared && fstatat(run->output->runs_fd, path, &status, AT_SYMLINK_NOFOLLOW) < 0 &&
             errno == ENOENT)) {
            run->name = TAKE(name);
            return NULL;
        }
    }
    return error_system(errno, "cannot create the run %s in %s", base, run->output->logdir);
}

static struct error *write_and_rename(struct run *run, struct timeline *timeline, const char *draft,
                                      const char *file)
{
    int runs = run->output->runs_fd;
    AUTO_CLOSE int fd = openat(runs, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_system(errno, "cannot create a profile in %s", run->output->logdir);
    TRY(xspace_encode(timeline, fd));
    if (close(TAKE_FD(fd)) < 0)
        return error_system(errno, "cannot write the profile");
    if (!run->name)
        TRY(make_run_folder(run, file));
    AUTO_FREE char *path = xformat("%s/%s", run->name, file);
    return renameat(runs, draft, runs, path) < 0 ? error_system(errno, "cannot publish %s", path)
                                                 : NULL;
}

struct error *publish_timeline(struct run *run, struct timeline *timeline, string_vec *files)
{
    AUTO_FREE char *host = output_file_name(timeline->host);
    AUTO_FREE char *file = xformat("%s_%u.xplane.pb", host, timeline->pid);
    AUTO_FREE char *draft = xformat(".%s-%d-%lu.partial", host, getpid(), clock_now());
    struct error *error = write_and_rename(run, timeline, draft, file);
    if (error)
        unlinkat(run->output->runs_fd, draft, 0);
    else
        vec_push(files, xformat("%s/plugins/profile/%s/%s", run->output->logdir, run->name, file));
    return error;
}

void run_free(struct run *run)
{
    free(TAKE(run->name));
}

static struct error *publish_window(const struct output *output, struct spool *spool,
                                    const struct spool_window *window, string_vec *files)
{
    AUTO_FREE char *name = xformat("%s%s", spool->info.run, window ? window->suffix : "");
    CLEANUP(run_free) struct run run = {output, name, spool->info.run_is_named};
    for (uint32_t process = 0; process < spool->processes.count; process++) {
        AUTO(timeline) *timeline = NULL;
        if (!spool->processes.items[process].name)
            continue;
        TRY(replay(spool, output->runs_fd, process, window ? &window->interval : NULL,
                   runtime_interpreter, &timeline));
        if (timeline->event_count)
            TRY(publish_timeline(&run, timeline, files));
    }
    return NULL;
}

struct error *publish_spool(const struct output *output, int spool_folder, string_vec *files)
{
    AUTO(spool) *spool = NULL;
    TRY(error_context(spool_open(spool_folder, &spool), "cannot read the spool"));
    vec_each(window, &spool->windows)
        TRY(publish_window(output, spool, window, files));
    return spool->windows.count ? NULL : publish_window(output, spool, NULL, files);
}
