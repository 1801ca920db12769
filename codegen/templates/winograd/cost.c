/* When Winograd's form pays, and with which schedule. */
#include "codegen/templates/winograd/winograd.h"

#include "codegen/templates/blocked/blocked.h"
#include "ir/address.h"

#include <math.h>

enum {
    MOST_PASSES = 4,
    MOST_PANELS = 8,
    MOST_CHUNK = 128
};

struct sizes {
    double points;
    double tiles;
    double channels;
    double filters;
    double fresh_bytes; /* of transformed filters, if each run writes them */
};

static struct sizes find_sizes(const struct problem *p, int side)
{
    struct graph *g = p->gen.g;
    const struct convolution *c = p->view;
    struct sizes n = {.points = winograd_points(side) * winograd_points(side),
                      .tiles = (double)typical_size(g, count_tiles(g, c, side)),
                      .channels = (double)c->channel_count->min,
                      .filters = (double)c->filter_count->min};
    n.fresh_bytes = p->batch ? n.points * n.channels * n.filters * sizeof(float) : 0;
    return n;
}

/* The time of three launches, in flops. */
static double staged_flops(const struct gpu *gpu, const struct sizes *n)
{
    const double point_bytes = n->points * sizeof(float);
    if (point_bytes * fmax(n->tiles, n->channels) * n->filters > SURE_ALLOCATION_BYTES ||
        point_bytes * n->tiles * n->channels > SURE_ALLOCATION_BYTES)
        return INFINITY;
    const double bytes =
        point_bytes * (2 * n->tiles * (n->channels + n->filters) + n->channels * n->filters) +
        n->fresh_bytes;
    return 2 * n->points * n->tiles * n->channels * n->filters + bytes * gpu->flops_per_byte +
           (n->fresh_bytes > 0 ? 4 : 2) * gpu->flops_per_launch;
}

static double staged_share(const struct problem *p, int side, struct schedule *s)
{
    struct graph *g = p->gen.g;
    const struct convolution *c = p->view;
    /* A work-item holds all the points of its vector. */
    *s = (struct schedule){"winograd", .width = 8 / side, .slices = side};
    while (c->filter_count->min % s->width != 0)
        s->width /= 2;
    struct problem direct = *p;
    if (p->batch && expr_is(match_matrices(&direct), 0)) /* which smaller batches need */
        return INFINITY;
    const struct sizes n = find_sizes(p, side);
    return staged_flops(p->gen.target->gpu, &n) /
           (2 * (double)typical_size(g, node_extent(g, c->node, UINT64_MAX)));
}

/* From memory. Cores with wider vectors tend to have more bandwidth each. */
static double fetching_cycles(const struct target *target, double bytes)
{
    return 2 * bytes / target->vector_width;
}

/* Of all the cores together, as blocked_cycles(). */
static double whole_cycles(const struct target *target, const struct sizes *n,
                           const struct schedule *s)
{
    const double cores = target->core->count;
    const double blocks = ceil(n->tiles / s->tile_m);
    const double items = ceil(blocks * n->filters / s->tile_n / cores) * cores;
    const double register_tiles = (double)s->tile_m / s->item_m * s->tile_n / s->item_n;
    const double spills = 1.5 * s->item_m * s->item_n / s->width + 10;
    const double multiplying =
        register_tiles * n->channels * (step_cycles(target->core, s) + spills / s->tile_k);
    const double transforming =
        s->tile_m * (n->channels + s->tile_n) / s->width * target->core->transform_cycles;
    /* The filters come from memory once, and after that from a cache that may be far. */
    const double bytes = n->points * n->channels * n->filters * sizeof(float);
    const bool stay_near = bytes * s->tile_n / n->filters <= target->cache_bytes;
    const double fetches = 1 + (stay_near ? 0 : (blocks - 1) / 4);
    return items * n->points * (multiplying + transforming) +
           fetching_cycles(target, bytes * fetches + 2 * n->fresh_bytes);
}

/* Tries the blocks that the register tile of `s` can make. `least` is the time of `*best`. */
static double try_blocks(const struct problem *p, const struct sizes *n, struct schedule s,
                         struct schedule *best, double least)
{
    for (s.tile_m = s.item_m; s.tile_m <= MOST_PASSES * s.item_m; s.tile_m += s.item_m) {
        for (s.tile_n = s.item_n; s.tile_n <= MOST_PANELS * s.item_n; s.tile_n += s.item_n) {
            for (s.tile_k = s.width; s.tile_k <= MOST_CHUNK; s.tile_k += s.width) {
                const double cycles =
                    winograd_fits(p, &s) ? whole_cycles(p->gen.target, n, &s) : INFINITY;
                if (cycles < least) {
                    least = cycles;
                    *best = s;
                }
            }
        }
    }
    return least;
}

static bool reads_vectors(struct graph *g, const struct convolution *c, int width)
{
    expr channel = c->channels.axes[c->channels.count - 1];
    expr lane = lane_variable(g, width);
    if (!expr_divisible(g, channel->extent, width))
        return false;
    expr vector = expr_var(g, channel->number, expr_index(g, channel->extent->min / width));
    expr term = expr_replace(g, c->node->accumulators.items[0].term, channel,
                             index_combine(g, vector, width, lane));
    return loads_whole_vectors(g, term, lane);
}

static double whole_share(const struct problem *p, int side, struct schedule *best)
{
    struct graph *g = p->gen.g;
    const struct convolution *c = p->view;
    struct problem direct = *p;
    if (expr_is(match_matrices(&direct), 0))
        return INFINITY;
    int width = p->gen.target->vector_width;
    while (width > 1 && (c->filter_count->min % width != 0 || !reads_vectors(g, c, width)))
        width /= 2;
    const struct sizes n = find_sizes(p, side);
    double least = INFINITY;
    for (struct schedule s = {0}; next_blocked_candidate(p->gen.target, &s);) {
        const struct schedule registers = {"winograd", s.width, s.item_m, s.item_n, .slices = side};
        if (s.width == width)
            least = try_blocks(p, &n, registers, best, least);
    }
    const struct schedule blocked = choose_blocked(&direct);
    const double bytes = WINOGRAD_TAPS * WINOGRAD_TAPS * n.channels * n.filters * sizeof(float);
    return least / (blocked_cycles(&direct, &blocked) + fetching_cycles(p->gen.target, bytes));
}

void estimate_winograd(const struct problem *p)
{
    struct convolution *c = p->view;
    for (int i = 0; i < 2; i++) {
        const int side = 2 + 2 * i;
        if (p->gen.target->has_large_private_memory)
            c->shares[i] = whole_share(p, side, &c->schedules[i]);
        else
            c->shares[i] = p->gen.target->gpu ? staged_share(p, side, &c->schedules[i]) : INFINITY;
    }
}
