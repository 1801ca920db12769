#include "tune/search.h"

#include <math.h>

static bool is_time(double microseconds)
{
    return microseconds > 1e-6 && microseconds < 1e12;
}

static cJSON *rounded(double x)
{
    return cJSON_CreateNumber(round(x * 1000) / 1000);
}

static const char *text_of(const struct search *s, int candidate)
{
    return schedule_to_text(s->arena, &s->candidates.list.items[candidate].schedule);
}

static void resume(struct search *s, const cJSON *entry)
{
    const double default_us = json_number(entry, "default_us");
    const cJSON *trials = json_field(entry, "trials");
    s->default_microseconds = is_time(default_us) ? default_us : 0;
    s->best = find_candidate(&s->candidates, json_text(entry, "schedule"));
    if (s->best != DEFAULT_SCHEDULE && is_time(default_us) &&
        is_time(json_number(entry, "tuned_us")))
        s->best_ratio = json_number(entry, "tuned_us") / default_us;
    /* Trials that led to a schedule that is now gone must have another chance. */
    if (!cJSON_IsObject(trials) ||
        (s->best == DEFAULT_SCHEDULE && !cJSON_IsNull(json_field(entry, "schedule"))))
        return;
    for (const cJSON *trial = trials->child; trial; trial = trial->next) {
        const int candidate = find_candidate(&s->candidates, trial->string);
        const double microseconds = cJSON_GetNumberValue(cJSON_GetArrayItem(trial, 0));
        if (candidate < 0)
            continue;
        s->started++;
        forecast_take(&s->forecast, candidate);
        if (is_time(default_us) && is_time(microseconds))
            forecast_observe(&s->forecast, candidate, microseconds / default_us);
    }
}

void search_begin(struct search *search, struct graph *g, const struct site *site,
                  const struct target *target, cJSON *entries)
{
    const struct node *node = workload_end(&site->workload);
    *search = (struct search){.arena = g->arena,
                              .site = site,
                              .origin = node->origins.count > 0 ? node->origins.items[0] : "",
                              .candidates = list_candidates(g, &site->workload, target, g->arena),
                              .entries = entries,
                              .best_ratio = 1};
    search->forecast = forecast_begin(g->arena, &search->candidates);
    resume(search, json_field(entries, tuning_key(g->arena, site)));
    if (search->candidates.list.count < 2)
        search->footing = FOOTING_LOST;
}

bool search_next_batch(struct search *search, int most_challengers, struct batch *batch)
{
    *batch = (struct batch){.count = 1, .candidates = {DEFAULT_SCHEDULE}};
    if (search->best != DEFAULT_SCHEDULE)
        batch->candidates[batch->count++] = search->best;
    batch->first_challenger = batch->count;
    if (search->footing == FOOTING_LOST || search->footing == FOOTING_BEING_TESTED)
        return false;
    if (search->footing == FOOTING_DOUBTED) {
        search->footing = FOOTING_BEING_TESTED;
        return true;
    }
    if (search->retries.count > 0) {
        const struct batch *retry = &search->retries.items[--search->retries.count];
        for (int i = 0; i < retry->count; i++)
            batch->candidates[batch->count++] = retry->candidates[i];
        return true;
    }
    for (int i = 0; i < most_challengers; i++) {
        const int candidate = forecast_suggest(&search->forecast, search->best_ratio);
        if (candidate < 0)
            break;
        forecast_take(&search->forecast, candidate);
        batch->candidates[batch->count++] = candidate;
        search->started++;
    }
    return batch->count > batch->first_challenger;
}

static cJSON *object_at(cJSON *parent, const char *key)
{
    if (!cJSON_IsObject(json_field(parent, key)))
        json_set(parent, key, cJSON_CreateObject());
    return json_field(parent, key);
}

/* Returns its trials. */
static cJSON *update_entry(const struct search *s)
{
    cJSON *entry = object_at(s->entries, tuning_key(s->arena, s->site));
    json_set(entry, "node", cJSON_CreateString(s->origin));
    json_set(entry, "sizes", cJSON_CreateString(s->candidates.sizes));
    json_set(entry, "schedule",
             s->best == DEFAULT_SCHEDULE ? cJSON_CreateNull()
                                         : cJSON_CreateString(text_of(s, s->best)));
    json_set(entry, "default_us", rounded(s->default_microseconds));
    json_set(entry, "tuned_us", rounded(s->default_microseconds * s->best_ratio));
    return object_at(entry, "trials");
}

static void reject(struct search *s, int candidate, const char *verdict)
{
    if (candidate == s->best) {
        s->best = DEFAULT_SCHEDULE;
        s->best_ratio = 1;
    }
    s->finished++;
    s->rejected++;
    json_set(update_entry(s), text_of(s, candidate), cJSON_CreateString(verdict));
}

static void record_time(struct search *s, int candidate, double ratio)
{
    cJSON *trial = cJSON_CreateArray();
    cJSON_AddItemToArray(trial, rounded(ratio * s->default_microseconds));
    cJSON_AddItemToArray(trial, rounded(s->candidates.list.items[candidate].cost));
    json_set(update_entry(s), text_of(s, candidate), trial);
    forecast_observe(&s->forecast, candidate, ratio);
    s->finished++;
}

/* Times from different jobs are compared as ratios to the default's in the same job. */
static void record_success(struct search *s, const struct batch *batch, const struct result *result)
{
    const double *times = result->microseconds;
    const bool met_best = batch->candidates[batch->first_challenger - 1] == s->best;
    s->footing = FOOTING_FIRM;
    if (s->default_microseconds == 0)
        s->default_microseconds = times[0];
    if (met_best || result->winner_ratio < s->best_ratio) {
        s->best = batch->candidates[result->winner];
        s->best_ratio = result->winner_ratio;
    }
    for (int i = 1; i < result->count; i++) {
        if (times[i] == 0)
            reject(s, batch->candidates[i], "wrong");
        else if (i >= batch->first_challenger)
            record_time(s, batch->candidates[i], times[i] / times[0]);
    }
    update_entry(s);
}

/* Of the batch's challengers from `first` up to `end`, but for one entrant. */
static void retry(struct search *s, const struct batch *batch, int first, int end, int left_out)
{
    struct batch again = {0};
    for (int i = first; i < end; i++) {
        if (i != left_out)
            again.candidates[again.count++] = batch->candidates[i];
    }
    if (again.count > 0)
        list_push(s->arena, &s->retries, again);
}

/* A build does not say which kernel it failed on, so halving the batch must show that. */
static int find_culprit(const struct search *s, const struct batch *batch,
                        const struct outcome *outcome)
{
    const int challengers = batch->count - batch->first_challenger;
    if (outcome->culprit != NO_ENTRANT)
        return outcome->culprit;
    const bool is_alone = challengers == 0 || (challengers == 1 && s->footing == FOOTING_FIRM);
    return is_alone ? batch->count - 1 : NO_ENTRANT;
}

static bool record_failure(struct search *s, const struct batch *batch,
                           const struct outcome *outcome)
{
    const int culprit = find_culprit(s, batch, outcome);
    const int middle = (batch->first_challenger + batch->count) / 2;
    if (s->footing == FOOTING_LOST)
        return true;
    if (culprit == 0) {
        s->footing = FOOTING_LOST;
    } else if (culprit == NO_ENTRANT) {
        retry(s, batch, middle, batch->count, NO_ENTRANT);
        retry(s, batch, batch->first_challenger, middle, NO_ENTRANT);
        s->footing = s->footing == FOOTING_UNKNOWN ? FOOTING_DOUBTED : s->footing;
    } else {
        reject(s, batch->candidates[culprit], outcome->verdict);
        retry(s, batch, batch->first_challenger, batch->count, culprit);
        s->footing = s->footing == FOOTING_BEING_TESTED ? FOOTING_DOUBTED : s->footing;
    }
    return s->footing != FOOTING_LOST;
}

bool search_record(struct search *search, const struct batch *batch, const struct outcome *outcome)
{
    if (outcome->verdict)
        return record_failure(search, batch, outcome);
    record_success(search, batch, &outcome->result);
    return true;
}
