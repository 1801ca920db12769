#include "codegen/tuning/candidates.h"

#include "codegen/lower/passes.h"

#include <math.h>

enum {
    SHORT_LIST = 64,
    WIDEST_GAP = 2
};

static int position_of(const struct candidates *candidates, const struct schedule *s)
{
    for (int i = 0; i < candidates->list.count; i++) {
        if (schedule_equal(&candidates->list.items[i].schedule, s))
            return i;
    }
    return -1;
}

/* A short list has gaps, which the schedules near its own fill. */
static void fill_gaps(const struct problem *p, struct candidates *out)
{
    const int listed = out->list.count;
    for (int i = 0; i < listed && listed <= SHORT_LIST; i++) {
        const struct schedule centre = out->list.items[i].schedule;
        for (struct schedule s = centre; next_neighbour(&centre, &s);) {
            if (schedule_distance(&centre, &s) <= WIDEST_GAP && position_of(out, &s) < 0)
                offer(p, s, out);
        }
    }
}

/* With no cost model, the nearer a schedule is to the template's choice, the likelier it is to
 * win. That choice counts as level with the best of the other templates. */
static void estimate_costs(const struct problem *p, int first, struct candidates *out)
{
    struct candidate *all = out->list.items;
    const struct schedule chosen = p->kind->cost ? (struct schedule){0} : p->kind->choose(p);
    double level = first > 0 ? INFINITY : 1;
    for (int i = 0; i < first; i++)
        level = fmin(level, all[i].cost);
    for (int i = first; i < out->list.count; i++) {
        const struct schedule *s = &all[i].schedule;
        all[i].cost =
            p->kind->cost ? p->kind->cost(p, s) : level * (1 + schedule_distance(s, &chosen) / 16);
    }
}

static long long typical(struct graph *g, expr size)
{
    return typical_size(g, size);
}

static const char *describe_sizes(const struct problem *p, struct arena *arena)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    if (p->attention) {
        const expr *e = p->attention->extents;
        return arena_printf(arena, "batch=%lld rows=%lld keys=%lld depth=%lld features=%lld",
                            typical(g, e[0]), typical(g, e[1]), typical(g, e[2]), typical(g, e[3]),
                            typical(g, e[4]));
    }
    if (p->contraction) {
        const expr *e = p->contraction->extents;
        return arena_printf(arena, "batch=%lld m=%lld n=%lld k=%lld", typical(g, e[0]),
                            typical(g, e[1]), typical(g, e[2]), typical(g, e[3]));
    }
    return arena_printf(arena, "rows=%lld length=%lld",
                        typical(g, node_extent(g, node, ~node->inner)),
                        typical(g, node_extent(g, node, node->inner)));
}

/* The first template that matches has candidates. If it is only sometimes worthwhile, so do the
 * templates that would serve instead. */
static void list_from(const struct problem *asked, int first, struct candidates *out)
{
    for (int i = first; i < template_count; i++) {
        struct problem *p = NULL;
        if (!typical_size(asked->gen.g, match_template(templates[i], asked, &p)))
            continue;
        if (p->kind->is_worthwhile)
            list_from(asked, i + 1, out);
        if (p->kind->prepare)
            p->kind->prepare(p);
        const struct candidates others = *out;
        out->sizes = "";
        p->kind->candidates(p, out);
        if (p->kind->choose_variants && p->kind->cost)
            fill_gaps(p, out);
        estimate_costs(p, others.list.count, out);
        out->sizes = others.sizes ? others.sizes
                                  : arena_printf(out->arena, "%s%s", describe_sizes(p, out->arena),
                                                 out->sizes);
        return;
    }
}

struct candidates list_candidates(struct graph *g, const struct workload *workload,
                                  const struct target *target, struct arena *arena)
{
    struct arena scratch = {.heap = arena->heap};
    const struct isolated alone = isolate(g, workload, false, &scratch);
    struct problem asked = {{.g = alone.g, .target = target},
                            .node = workload_end(&alone.workload)};
    for (int i = 0; i < alone.workload.count; i++)
        list_push(&scratch, &alone.g->nodes, alone.workload.nodes[i]);
    if (workload->count > 1) {
        asked.attention = find_attentions(alone.g).items;
    } else {
        /* These change the node's axes or operands, and so which schedules fit. */
        split_phases(alone.g, asked.node);
        fold_zero_points(alone.g, target, asked.node);
        pair_taps(alone.g, target, asked.node);
        split_long_rows(alone.g, target, asked.node);
    }
    struct candidates candidates = {.arena = arena};
    if (workload->count == 1 || asked.attention)
        list_from(&asked, 0, &candidates);
    arena_free(&scratch);
    return candidates;
}

int find_candidate(const struct candidates *candidates, const char *text)
{
    struct schedule s;
    return schedule_from_text(text, &s) ? position_of(candidates, &s) : -1;
}
