#include "tune/forecast.h"

#include "codegen/tile/schedule.h"

#include <math.h>

/* Times and errors are natural logarithms of ratios. */
static const double largest_error = 0.7;
static const double unexplored_doubt = 0.25;
static const double margin = 0.2;
static const double weight_of_mean = 0.2;

struct belief {
    bool is_taken;
    double predicted;
    double explored; /* the likenesses to those taken, summed */
    double weight;   /* and to those observed */
    double weighted_error;
};

struct forecast forecast_begin(struct arena *arena, const struct candidates *candidates)
{
    const int count = candidates->list.count;
    struct belief *beliefs = arena_array(arena, (size_t)count, sizeof *beliefs);
    double least = INFINITY;
    for (int i = 0; i < count; i++)
        least = fmin(least, candidates->list.items[i].cost);
    for (int i = 0; i < count; i++)
        beliefs[i].predicted = log(candidates->list.items[i].cost / least);
    return (struct forecast){.candidates = candidates, .beliefs = beliefs};
}

static double likeness(const struct forecast *forecast, int a, int b)
{
    const struct candidate *list = forecast->candidates->list.items;
    return exp(-schedule_distance(&list[a].schedule, &list[b].schedule));
}

void forecast_take(struct forecast *forecast, int candidate)
{
    forecast->beliefs[candidate].is_taken = true;
    for (int i = 0; i < forecast->candidates->list.count; i++)
        forecast->beliefs[i].explored += likeness(forecast, i, candidate);
}

void forecast_observe(struct forecast *forecast, int candidate, double ratio)
{
    const double error = fmin(log(ratio) - forecast->beliefs[candidate].predicted, largest_error);
    forecast->observations++;
    forecast->error_sum += error;
    for (int i = 0; i < forecast->candidates->list.count; i++) {
        const double weight = likeness(forecast, i, candidate);
        forecast->beliefs[i].weight += weight;
        forecast->beliefs[i].weighted_error += weight * error;
    }
}

/* Doubt counts in a candidate's favour, which spreads the trials out. */
static double hoped_time(const struct forecast *forecast, const struct belief *b)
{
    const double mean_error = forecast->error_sum / (forecast->observations + 1);
    const double error =
        (b->weighted_error + weight_of_mean * mean_error) / (b->weight + weight_of_mean);
    return b->predicted + error - unexplored_doubt / sqrt(1 + b->explored);
}

int forecast_suggest(const struct forecast *forecast, double best_ratio)
{
    int best = -1;
    double least = log(best_ratio) + margin;
    for (int i = 0; i < forecast->candidates->list.count; i++) {
        const double time = hoped_time(forecast, &forecast->beliefs[i]);
        if (!forecast->beliefs[i].is_taken && time < least) {
            best = i;
            least = time;
        }
    }
    return best;
}
