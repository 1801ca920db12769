#include "codegen/tuning/candidates.h"

#include "codegen/lower/long_rows.h"
#include "codegen/lower/phases.h"
#include "codegen/templates/attention/attention.h"
#include "codegen/templates/blocked/blocked.h"
#include "codegen/templates/matvec/matvec.h"
#include "codegen/templates/simple/simple.h"
#include "codegen/templates/winograd/winograd.h"
#include "codegen/tuning/schedule_text.h"

#include <math.h>

enum {
    MOST_ROWS = 16,
    MOST_VECTORS = 6,
    SHORT_LIST = 64,
    WIDEST_GAP = 2,
    LONGEST_SERIAL_ROW = 1024
};

struct lister {
    struct generator gen;
    struct arena *arena;
    struct candidates result;
};

static void offer(struct lister *l, const struct schedule *s, double cost)
{
    list_push(l->arena, &l->result.list, ((struct candidate){*s, cost}));
}

/* For a template whose schedule comes from rules: the nearer to their choice, the likelier. */
static void offer_near(struct lister *l, const struct schedule *s, const struct schedule *chosen)
{
    offer(l, s, 1 + schedule_distance(s, chosen) / 16);
}

static const char *describe_staging(struct lister *l, char name, const struct staging *s)
{
    return arena_printf(l->arena, " %c_width=%d %c_transposed=%d %c_computed=%d", name, s->width,
                        name, s->is_transposed, name, s->is_computed);
}

static struct product typical_product(struct lister *l, const struct contraction *c,
                                      struct product p)
{
    double *const extents[FLAT_AXES] = {&p.batch, &p.m, &p.n, &p.k};
    for (int i = 0; i < FLAT_AXES; i++)
        *extents[i] = (double)typical_size(l->gen.g, c->extents[i]);
    l->result.sizes =
        arena_printf(l->arena, "batch=%.0f m=%.0f n=%.0f k=%.0f", p.batch, p.m, p.n, p.k);
    return p;
}

static int position_of(const struct candidates *candidates, const struct schedule *s)
{
    for (int i = 0; i < candidates->list.count; i++) {
        if (schedule_equal(&candidates->list.items[i].schedule, s))
            return i;
    }
    return -1;
}

/* A short list has gaps, which the schedules near its own fill. */
static void fill_gaps(struct lister *l, const struct tiling *tiling, const struct product *p)
{
    const int listed = l->result.list.count;
    for (int i = 0; i < listed && listed <= SHORT_LIST; i++) {
        const struct schedule centre = l->result.list.items[i].schedule;
        for (struct schedule s = centre; next_neighbour(&centre, &s);) {
            if (tiling->fits(l->gen.target, p, &s) &&
                schedule_distance(&centre, &s) <= WIDEST_GAP && position_of(&l->result, &s) < 0)
                offer(l, &s, tiling->cycles(l->gen.target, p, &s));
        }
    }
}

static void offer_tiled(struct lister *l, struct contraction *c)
{
    const struct target *target = l->gen.target;
    const struct tiling *tiling = tiling_for(target, c->node);
    const struct product p = typical_product(l, c, tiling->prepare(l->gen.g, c));
    l->result.sizes =
        arena_printf(l->arena, "%s element_bytes=%d%s%s", l->result.sizes, p.element_bytes,
                     describe_staging(l, 'a', &p.a), describe_staging(l, 'b', &p.b));
    for (struct schedule s = {0}; tiling->next_candidate(target, &s);) {
        if (tiling->fits(target, &p, &s))
            offer(l, &s, tiling->cycles(target, &p, &s));
    }
    fill_gaps(l, tiling, &p);
}

static void offer_blocked(struct lister *l, const struct contraction *c)
{
    const struct target *target = l->gen.target;
    struct schedule s = {.kind = TEMPLATE_BLOCKED};
    typical_product(l, c, (struct product){0});
    for (s.width = target->vector_width; s.width >= 4; s.width /= 2) {
        for (int vectors = 1; vectors <= MOST_VECTORS; vectors++) {
            s.item_n = vectors * s.width;
            for (s.item_m = 1; s.item_m * vectors < target->vector_registers; s.item_m++) {
                if (blocked_fits(target, &s))
                    offer(l, &s, 1 + blocked_cycles(&l->gen, c, &s));
            }
        }
    }
}

/* After the direct schedules, whose costs set the scale. */
static void offer_winograd(struct lister *l, const struct node *node)
{
    struct convolution c;
    if (l->result.list.count == 0 || !view_as_convolution(l->gen.g, node, &c))
        return;
    double direct = INFINITY;
    for (int i = 0; i < l->result.list.count; i++)
        direct = fmin(direct, l->result.list.items[i].cost);
    for (int side = 2; side <= 4; side += 2) {
        struct schedule s;
        const double share = winograd_share(&l->gen, &c, side, &s);
        if (isfinite(share))
            offer(l, &s, fmin(share, 1) * direct);
    }
}

static void offer_transposes(struct lister *l, const struct node *node,
                             const struct schedule *chosen)
{
    for (struct schedule s = *chosen; next_neighbour(chosen, &s);) {
        if (s.width == chosen->width && transpose_fits(&l->gen, node, &s))
            offer_near(l, &s, chosen);
    }
    offer_near(l, chosen, chosen);
}

static void offer_simple(struct lister *l, const struct node *node)
{
    struct graph *g = l->gen.g;
    const struct schedule chosen = choose_simple_schedule(&l->gen, node);
    const int64_t length = typical_size(g, node_extent(g, node, node->inner));
    l->result.sizes = arena_printf(l->arena, "rows=%lld length=%lld",
                                   (long long)typical_size(g, node_extent(g, node, ~node->inner)),
                                   (long long)length);
    if (chosen.kind == TEMPLATE_TRANSPOSE)
        offer_transposes(l, node, &chosen);
    for (int width = widest_vector(&l->gen, node); width >= 1; width /= 2) {
        struct schedule s = {TEMPLATE_POINTWISE, width, .item_m = 1};
        for (; s.item_m <= MOST_ROWS && length <= LONGEST_SERIAL_ROW; s.item_m++) {
            if (pointwise_fits(g, node, &s))
                offer_near(l, &s, &chosen);
        }
        s = (struct schedule){TEMPLATE_ROW, width, .slices = 1};
        for (; s.slices <= length && s.slices <= l->gen.target->group_size; s.slices *= 2) {
            if (row_fits(&l->gen, node, &s))
                offer_near(l, &s, &chosen);
        }
    }
}

static void offer_attention(struct lister *l, const struct workload *workload)
{
    struct graph *g = l->gen.g;
    for (int i = 0; i < workload->count; i++)
        list_push(g->arena, &g->nodes, workload->nodes[i]);
    const struct attention_list found = find_attentions(g);
    const struct attention_template *template =
        found.count > 0 ? template_for_attention(g, l->gen.target, &found.items[0]) : NULL;
    if (!template)
        return;
    const struct attention_sizes sizes = typical_attention_sizes(g, &found.items[0]);
    const struct schedule chosen = template->choose(l->gen.target, &sizes);
    l->result.sizes =
        arena_printf(l->arena, "batch=%.0f rows=%.0f keys=%.0f depth=%d features=%d", sizes.batch,
                     sizes.rows, sizes.keys, sizes.depth, sizes.features);
    for (struct schedule s = chosen; next_neighbour(&chosen, &s);) {
        if (template->fits(l->gen.target, &sizes, &s))
            offer_near(l, &s, &chosen);
    }
    offer_near(l, &chosen, &chosen);
}

static void offer_matvec(struct lister *l, struct contraction *c)
{
    struct graph *g = l->gen.g;
    const struct target *target = l->gen.target;
    prepare_matvec(g, target, c);
    const struct weight_layout layout = find_weight_layout(g, target, c);
    const struct schedule chosen = choose_matvec_schedule(g, target, c, &layout);
    l->result.sizes = arena_printf(
        l->arena, "m=%lld n=%lld k=%lld chunk=%d", (long long)typical_size(g, c->extents[AXIS_M]),
        (long long)c->extents[AXIS_N]->max, (long long)c->extents[AXIS_K]->max, layout.chunk);
    struct schedule s = chosen;
    for (s.item_n = 1; s.item_n <= MOST_ROWS; s.item_n *= 2) {
        for (s.tile_n = 1; s.tile_n <= target->group_size; s.tile_n *= 2) {
            for (s.slices = 1; matvec_fits(target, &layout, &s); s.slices *= 2)
                offer_near(l, &s, &chosen);
        }
    }
}

/* Follows write_launches(). */
static void offer_all(struct lister *l, struct node *node)
{
    struct graph *g = l->gen.g;
    const struct target *target = l->gen.target;
    struct contraction c;
    split_phases(g, node);
    if (typical_size(g, view_as_matvec(g, node, target, &c))) {
        offer_matvec(l, &c);
        return;
    }
    if (view_as_matrices(g, node, target, &c)) {
        if (target->has_local_memory)
            offer_tiled(l, &c);
        else
            offer_blocked(l, &c);
        offer_winograd(l, node);
        return;
    }
    split_long_rows(g, target, node);
    offer_simple(l, node);
}

struct candidates list_candidates(struct graph *g, const struct workload *workload,
                                  const struct target *target, struct arena *arena)
{
    struct arena scratch = {.heap = arena->heap};
    const struct isolated alone = isolate(g, workload, &scratch);
    struct lister l = {{.g = alone.g, .target = target}, .arena = arena};
    if (workload->count > 1)
        offer_attention(&l, &alone.workload);
    else
        offer_all(&l, workload_end(&alone.workload));
    arena_free(&scratch);
    return l.result;
}

int find_candidate(const struct candidates *candidates, const char *text)
{
    struct schedule s;
    return schedule_from_text(text, &s) ? position_of(candidates, &s) : -1;
}
