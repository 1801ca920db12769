#include "provider/piece/watcher.h"

#include <pthread.h>
#include <time.h>

enum {
    POLL_NS = 20 * 1000 * 1000,
    /* Waking the thread would slow a short run, so it stays awake for this long after the last. */
    IDLE_POLLS = 50,
    MOST_FLAG_OFFSET = 128
};

/* A call of Run, which has `options`; or a piece at work, which has a `session`. */
struct task {
    struct task *next;
    pthread_t thread;
    const OrtRunOptions *options;
    clonx_session *session;
};

struct watcher {
    const struct ort *ort;
    size_t flag_offset;
    pthread_t thread;
    pthread_mutex_t mutex; /* for the rest */
    pthread_cond_t has_work;
    struct task *calls;
    struct task *pieces;
    int polls_left;
    bool is_closing;
};

static bool byte_is_set(const OrtRunOptions *options, size_t offset)
{
    return ((const volatile unsigned char *)options)[offset] == 1;
}

/* The API can set the flag but not read it. It is the byte of the options that setting changes. */
static OrtStatus *find_flag(const struct ort *ort, OrtRunOptions *options, size_t *offset)
{
    for (*offset = 0; *offset < MOST_FLAG_OFFSET; ++*offset) {
        TRY(ort->api->RunOptionsUnsetTerminate(options));
        const bool was_set = byte_is_set(options, *offset);
        TRY(ort->api->RunOptionsSetTerminate(options));
        if (!was_set && byte_is_set(options, *offset))
            return NULL;
    }
    ort_log(ort, ORT_LOGGING_LEVEL_WARNING,
            "with this ONNX Runtime, `terminate` takes effect only between the provider's pieces");
    return NULL;
}

/* A piece belongs to the call on its thread. ONNX Runtime's parallel mode uses other threads, and
 * the piece could then belong to any call, so all must be terminated. */
static bool is_terminated(const struct watcher *watcher, const struct task *piece)
{
    bool are_all = watcher->calls != NULL;
    for (const struct task *call = watcher->calls; call; call = call->next) {
        const bool is_set = watcher->flag_offset < MOST_FLAG_OFFSET &&
                            byte_is_set(call->options, watcher->flag_offset);
        if (pthread_equal(call->thread, piece->thread))
            return is_set;
        are_all = are_all && is_set;
    }
    return are_all;
}

static void rest(struct watcher *watcher)
{
    if (!watcher->pieces && watcher->polls_left == 0) {
        pthread_cond_wait(&watcher->has_work, &watcher->mutex);
        return;
    }
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + POLL_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + POLL_NS) % 1000000000;
    watcher->polls_left -= watcher->pieces ? 0 : 1;
    pthread_cond_timedwait(&watcher->has_work, &watcher->mutex, &until);
}

static void *watch(void *context)
{
    struct watcher *watcher = context;
    pthread_mutex_lock(&watcher->mutex);
    for (; !watcher->is_closing; rest(watcher))
        for (const struct task *piece = watcher->pieces; piece; piece = piece->next)
            if (is_terminated(watcher, piece))
                clonx_cancel(piece->session);
    pthread_mutex_unlock(&watcher->mutex);
    return NULL;
}

OrtStatus *watcher_create(const struct ort *ort, struct watcher **result)
{
    OrtRunOptions *options = NULL;
    size_t offset = 0;
    TRY(ort->api->CreateRunOptions(&options));
    OrtStatus *status = find_flag(ort, options, &offset);
    ort->api->ReleaseRunOptions(options);
    TRY(status);
    struct watcher *watcher = malloc(sizeof *watcher);
    if (watcher)
        *watcher = (struct watcher){ort, offset, .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .has_work = PTHREAD_COND_INITIALIZER};
    if (!watcher || pthread_create(&watcher->thread, NULL, watch, watcher) != 0) {
        free(watcher);
        return ort_out_of_memory(ort);
    }
    *result = watcher;
    return NULL;
}

void watcher_destroy(struct watcher *watcher)
{
    if (!watcher)
        return;
    pthread_mutex_lock(&watcher->mutex);
    watcher->is_closing = true;
    pthread_cond_signal(&watcher->has_work);
    pthread_mutex_unlock(&watcher->mutex);
    pthread_join(watcher->thread, NULL);
    while (watcher->calls) {
        struct task *call = watcher->calls;
        watcher->calls = call->next;
        free(call);
    }
    free(watcher);
}

/* Removes this thread's latest task with these options from a list, and returns it. */
static struct task *take_out(struct watcher *watcher, struct task **link,
                             const OrtRunOptions *options)
{
    pthread_mutex_lock(&watcher->mutex);
    while (*link &&
           ((*link)->options != options || !pthread_equal((*link)->thread, pthread_self())))
        link = &(*link)->next;
    struct task *task = *link;
    if (task)
        *link = task->next;
    pthread_mutex_unlock(&watcher->mutex);
    return task;
}

OrtStatus *watcher_begin(struct watcher *watcher, const OrtRunOptions *options)
{
    struct task *call = malloc(sizeof *call);
    if (!call)
        return ort_out_of_memory(watcher->ort);
    pthread_mutex_lock(&watcher->mutex);
    *call = (struct task){watcher->calls, pthread_self(), .options = options};
    watcher->calls = call;
    pthread_mutex_unlock(&watcher->mutex);
    return NULL;
}

void watcher_end(struct watcher *watcher, const OrtRunOptions *options)
{
    free(take_out(watcher, &watcher->calls, options));
}

clonx_error *watcher_run(struct watcher *watcher, clonx_session *session)
{
    pthread_mutex_lock(&watcher->mutex);
    struct task piece = {watcher->pieces, pthread_self(), .session = session};
    watcher->pieces = &piece;
    if (watcher->polls_left == 0)
        pthread_cond_signal(&watcher->has_work);
    watcher->polls_left = IDLE_POLLS;
    pthread_mutex_unlock(&watcher->mutex);
    clonx_error *error = clonx_run(session);
    take_out(watcher, &watcher->pieces, NULL);
    return error;
}
