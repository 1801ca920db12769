/* Holds a plan's trials (see Trial in runtime/bundle.proto), unless their verdicts are known.
 * Processes that share a cache take turns. So they do not disturb each other's timings, and one
 * that finds an unfinished verdict knows that its writer has died. */
#include "runtime/device/cache.h"
#include "runtime/device/verdict.h"
#include "runtime/model/entrant.h"
#include "runtime/support/checksum.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    UNIT,
    PLAIN
};

enum {
    LONGEST_WAIT_MS = 20000,
    LEAST_ROUNDS = 3,
    MOST_ROUNDS = 128,
    RACE_NANOSECONDS = 80000000, /* long enough for idle clocks to rise */
    /* A busy device can make either plan slower, or fail the unit. A verdict that is in doubt lasts
     * this many seconds, and eight times as long after each repetition, up to a month. */
    FIRST_TERM = 600,
    MOST_DOUBTS = 5
};

struct hearing {
    clonx_device *device;
    const clonx_model_options *options;
    const Bundle__Trial *trial;
    const char *folder; /* NULL if there is no cache */
    struct clx_verdict verdict;
    struct clx_entrant entrants[2];
};

/* Forcing a plan asks for no timing, and for another try after a failure. */
static bool is_settled(const struct hearing *h)
{
    const struct clx_verdict *v = &h->verdict;
    if (h->options->plan)
        return v->outcome >= CLX_WRONG;
    if (v->outcome == CLX_WRONG || (v->outcome == CLX_FASTER && v->doubts == 0))
        return true;
    const uint32_t doubts = v->doubts < MOST_DOUBTS ? v->doubts : MOST_DOUBTS;
    return (v->outcome == CLX_FAILED || v->outcome >= CLX_SLOWER) &&
           (uint64_t)time(NULL) - (uint64_t)v->time < (uint64_t)FIRST_TERM << 3 * doubts >> 3;
}

static bool recall(struct hearing *h)
{
    if (h->folder)
        clx_load_verdict(h->folder, &h->device->about, &h->verdict);
    return is_settled(h);
}

static void conclude(struct hearing *h, enum clx_outcome outcome, const char *reason)
{
    struct clx_verdict *v = &h->verdict;
    v->outcome = outcome;
    v->time = (int64_t)time(NULL);
    (void)snprintf(v->reason, sizeof v->reason, "%s", reason);
    clx_keep_verdict(&h->device->verdicts, v);
    if (h->folder)
        clx_store_verdict(h->folder, &h->device->about, v);
}

/* Noise only adds time, so each plan's best run counts. They take turns to go first, so that
 * neither gains from a rising clock. */
static clonx_error *race(struct hearing *h)
{
    clonx_error *error = NULL;
    int64_t total = 0;
    for (int round = 0;
         !error && round < MOST_ROUNDS && (round < LEAST_ROUNDS || total < RACE_NANOSECONDS);
         round++)
        for (int i = 0; !error && i < 2; i++)
            error = clx_entrant_time(&h->entrants[(round + i) % 2], &total);
    return error;
}

/* A win may be false only if the plain plan was disturbed, and then its best times differ. */
static bool is_clear_win(const struct clx_entrant *unit, const struct clx_entrant *plain)
{
    return unit->best_time <= plain->best_time && plain->second_time < INT64_MAX &&
           plain->second_time - plain->best_time <= plain->best_time / 32;
}

static clonx_error *compare_speeds(struct hearing *h)
{
    const struct clx_entrant *entrants = h->entrants;
    clonx_error *error = race(h);
    if (!error && !is_clear_win(&entrants[UNIT], &entrants[PLAIN]))
        error = race(h);
    if (error)
        return error;
    int64_t *rates = h->verdict.gigaops;
    for (int i = 0; i < 2; i++)
        rates[i] = (int64_t)(h->trial->operations / (uint64_t)entrants[i].best_time);
    char reason[sizeof h->verdict.reason];
    (void)snprintf(reason, sizeof reason,
                   "it ran at %" PRId64 " billion operations a second, and %s at %" PRId64,
                   rates[UNIT], h->verdict.plans[PLAIN], rates[PLAIN]);
    h->verdict.doubts = is_clear_win(&entrants[UNIT], &entrants[PLAIN]) ? 0 : h->verdict.doubts + 1;
    conclude(h, entrants[UNIT].best_time > entrants[PLAIN].best_time ? CLX_SLOWER : CLX_FASTER,
             reason);
    return NULL;
}

/* A lack of memory says nothing of the unit. */
static clonx_error *check_results(struct hearing *h)
{
    if (h->verdict.outcome < CLX_RIGHT)
        conclude(h, CLX_UNFINISHED,
                 "a process ended while the driver built or first ran it; to try again, force the "
                 "plan once, or run `clonx cache --clear`");
    clonx_error *error = clx_entrant_start(&h->entrants[UNIT], UNIT, h->options);
    if (clonx_error_code(error) == CLONX_NO_MEMORY) {
        conclude(h, CLX_UNTRIED, "");
        return error;
    }
    h->verdict.doubts += error != NULL;
    if (error)
        conclude(h, CLX_FAILED, clonx_error_message(error));
    else if (h->entrants[UNIT].checksum != h->entrants[PLAIN].checksum)
        conclude(h, CLX_WRONG, "its product differs from the plain plan's");
    else
        conclude(h, CLX_RIGHT, "its product is right");
    clonx_error_free(error);
    return NULL;
}

/* An error leaves the question open. */
static clonx_error *hold_trial(struct hearing *h)
{
    struct clx_verdict *v = &h->verdict;
    for (int i = 0; i < 2; i++) {
        clonx_error *error = clx_entrant_open(&h->entrants[i], h->device, h->trial);
        if (error)
            return error;
        (void)snprintf(v->plans[i], sizeof v->plans[i], "%s",
                       h->entrants[i].model->bundle.manifest->plans[i]->target);
        v->gigaops[i] = 0;
    }
    (void)snprintf(v->operands, sizeof v->operands, "%s", h->trial->operands);
    clonx_error *error = clx_entrant_start(&h->entrants[PLAIN], PLAIN, h->options);
    if (!error)
        error = check_results(h);
    return error || v->outcome != CLX_RIGHT || h->options->plan ? error : compare_speeds(h);
}

static clonx_error *find_verdict(struct hearing *h)
{
    clx_recall_verdict(&h->device->verdicts, &h->verdict);
    if (is_settled(h) || recall(h))
        return NULL;
    const intptr_t lock = h->folder ? clx_lock_folder(h->folder, LONGEST_WAIT_MS) : -1;
    const bool is_known = recall(h);
    const bool is_fatal = h->verdict.outcome == CLX_UNFINISHED && !h->options->plan;
    clonx_error *error = is_known || is_fatal ? NULL : hold_trial(h);
    for (int i = 0; i < 2; i++)
        clx_entrant_close(&h->entrants[i]);
    clx_unlock_folder(lock);
    return error;
}

static void judge(struct hearing *h, struct clx_rejection *rejection)
{
    const Bundle__Trial *trial = h->trial;
    h->verdict.trial = clx_checksum(trial->bundle.data, trial->bundle.len, 0);
    clx_mutex_lock(h->device->trial_mutex);
    clonx_error *error = find_verdict(h);
    clx_mutex_unlock(h->device->trial_mutex);
    const uint32_t outcome = h->verdict.outcome;
    rejection->has_failed = error || outcome < CLX_RIGHT;
    if (!error)
        clx_write_verdict(&rejection->verdicts, &h->verdict);
    if (!error && (rejection->has_failed || (outcome == CLX_SLOWER && !h->options->plan)))
        error = clx_error(CLONX_NO_PLAN, "%s", h->verdict.reason);
    if (error)
        rejection->reason = clx_error_wrap(error, "its trial in %s", trial->operands);
}

void clx_judge_plan(const clonx_model *model, size_t position, const clonx_model_options *options)
{
    const Bundle__Plan *plan = model->bundle.manifest->plans[position];
    struct clx_rejection *rejection = &model->rejections[position];
    struct clx_text folder = {0};
    const bool has_cache = plan->n_trials > 0 && clx_locate_cache(&folder, options);
    for (size_t i = 0; !rejection->reason && i < plan->n_trials; i++)
        judge(&(struct hearing){model->device, options, plan->trials[i],
                                .folder = has_cache ? folder.data : NULL},
              rejection);
    free(folder.data);
}
