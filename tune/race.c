/* Entrants take turns, round after round, so that a drifting clock or a busy machine slows all
 * alike. The heats pick finalists, whose luck does not carry over into the finals. */
#include "tune/race.h"

#include "base/timing.h"

#include <math.h>

enum {
    FIRST_HEATS = 2,
    LATER_HEATS = 5,
    CHALLENGERS_IN_FINALS = 2,
    LEAST_FINALS = 9,
    MOST_FINALS = 25,
    FINALS_MS = 300
};

static const double hopeless_ratio = 1.5;
static const double winning_ratio = 0.98;

struct stage {
    bool takes_part[MAX_ENTRANTS];
    struct samples times[MAX_ENTRANTS];
};

static bool run_rounds(const struct race *race, struct arena *arena, struct stage *stage,
                       int rounds)
{
    for (int turn = 0; turn < rounds * race->count; turn++) {
        const int entrant = turn % race->count;
        double microseconds = 0;
        if (!stage->takes_part[entrant])
            continue;
        if (!race->time(race->context, entrant, &microseconds))
            return false;
        list_push(arena, &stage->times[entrant], microseconds);
    }
    return true;
}

/* Noise only adds time, so a low quantile is steadier than the median. */
static void note_times(const struct race *race, struct stage *heats, struct result *result)
{
    for (int i = 0; i < race->count; i++)
        result->microseconds[i] = race->is_right[i] ? samples_quantile(&heats->times[i], 0.25) : 0;
}

static bool run_heats(const struct race *race, struct arena *arena, struct result *result)
{
    struct stage heats = {0};
    for (int i = 0; i < race->count; i++)
        heats.takes_part[i] = race->is_right[i];
    if (!run_rounds(race, arena, &heats, FIRST_HEATS))
        return false;
    note_times(race, &heats, result);
    for (int i = race->first_challenger; i < race->count; i++)
        heats.takes_part[i] &= result->microseconds[i] < hopeless_ratio * result->microseconds[0];
    if (!run_rounds(race, arena, &heats, LATER_HEATS))
        return false;
    note_times(race, &heats, result);
    return true;
}

/* Returns whether there is a challenger among them. */
static bool choose_finalists(const struct race *race, const double *times, int holder,
                             struct stage *finals)
{
    bool is_challenged = false;
    finals->takes_part[0] = true;
    finals->takes_part[holder] = true;
    for (int i = race->first_challenger; i < race->count; i++) {
        int faster = 0;
        for (int j = race->first_challenger; j < race->count; j++)
            faster += race->is_right[j] && times[j] < times[i];
        finals->takes_part[i] =
            race->is_right[i] && faster < CHALLENGERS_IN_FINALS && times[i] < times[holder];
        is_challenged |= finals->takes_part[i];
    }
    return is_challenged;
}

static double median_ratio(struct arena *arena, const struct samples *a, const struct samples *b)
{
    struct samples ratios = {0};
    for (int i = 0; i < a->count; i++)
        list_push(arena, &ratios, a->items[i] / b->items[i]);
    return samples_median(&ratios);
}

/* It must also win more rounds than chance would give it, by two standard deviations. */
static bool beats(struct arena *arena, const struct samples *a, const struct samples *b)
{
    int wins = 0;
    for (int i = 0; i < a->count; i++)
        wins += a->items[i] < b->items[i];
    return wins >= a->count / 2.0 + sqrt(a->count) && median_ratio(arena, a, b) < winning_ratio;
}

static bool run_finals(const struct race *race, struct arena *arena, struct stage *finals)
{
    const double end = milliseconds_now() + FINALS_MS;
    bool ok = run_rounds(race, arena, finals, LEAST_FINALS);
    while (ok && finals->times[0].count < MOST_FINALS && milliseconds_now() < end)
        ok = run_rounds(race, arena, finals, 1);
    return ok;
}

bool run_race(const struct race *race, struct arena *arena, struct result *result)
{
    if (!run_heats(race, arena, result))
        return false;
    const double *times = result->microseconds;
    result->count = race->count;
    int holder = race->first_challenger > 1 && race->is_right[1] ? 1 : 0;
    struct stage finals = {0};
    result->winner = holder;
    result->winner_ratio = times[holder] / times[0];
    if (!choose_finalists(race, times, holder, &finals) && times[holder] <= times[0])
        return true;
    if (!run_finals(race, arena, &finals))
        return false;
    if (median_ratio(arena, &finals.times[holder], &finals.times[0]) >= 1)
        holder = 0;
    result->winner = holder;
    for (int i = race->first_challenger; i < race->count; i++) {
        const struct samples *own = &finals.times[i];
        if (finals.takes_part[i] && beats(arena, own, &finals.times[0]) &&
            beats(arena, own, &finals.times[holder]) &&
            median_ratio(arena, own, &finals.times[result->winner]) < 1)
            result->winner = i;
    }
    result->winner_ratio = median_ratio(arena, &finals.times[result->winner], &finals.times[0]);
    return true;
}
