#include "frontend/ops/common/experts.h"

enum {
    /* Pairs for each expert. Up to here, so few share one that sorting would not pay. */
    MOST_UNSORTED = 2,
    LEAST_ROWS = 32,
    MOST_ROWS = 128
};

/* An index that is valid by construction. The clamp tells the simplifier its range. */
static expr below(struct graph *g, expr index, expr limit)
{
    return expr_min(g, expr_max(g, index, expr_index(g, 0)), expr_offset(g, limit, -1));
}

static expr choice_of(struct graph *g, const struct tiling *t, expr pair)
{
    return expr_cast(g, TYPE_INDEX, load_flat(g, t->choices, pair));
}

static expr count_where(struct graph *g, const struct nest *nest, expr condition)
{
    return nest_sum(g, nest, expr_cast(g, TYPE_I32, condition));
}

/* Enough rows that an expert with a third more than its share still fits in one tile. */
static expr choose_rows(struct graph *g, expr pairs, expr experts)
{
    expr rows = expr_index(g, MOST_ROWS);
    for (int fewer = MOST_ROWS / 2; fewer >= LEAST_ROWS; fewer /= 2)
        rows = expr_select(g, expr_less_equal(g, pairs, expr_scale(g, experts, fewer / 4 * 3)),
                           expr_index(g, fewer), rows);
    return rows;
}

/* A counting sort, in which each expert starts a new tile. */
struct tally {
    expr rows;
    struct value *so_far; /* [expert, pair]: the expert's pairs, up to and including this one */
    struct value *starts; /* [expert]: its first tile */
};

static expr count_pairs_of(struct graph *g, const struct tally *tally, expr expert)
{
    const expr last = expr_offset(g, tally->so_far->shape.dims[1], -1);
    return load_place(g, tally->so_far, (expr[]){expert, last});
}

static struct tally tally_pairs(struct op *op, const struct tiling *t, expr experts, expr pairs,
                                expr rows)
{
    struct graph *g = op->g;
    const struct nest scan = nest_along(g, NODE_SCAN, &(struct shape){2, {experts, pairs}}, 1);
    const expr is_own = expr_equal(g, choice_of(g, t, scan.at[1]), scan.at[0]);
    struct tally tally = {.rows = rows,
                          .so_far = nest_store(g, &scan, count_where(g, &scan, is_own))};

    const struct nest sum = nest_begin(op, NODE_REDUCE, &(struct shape){1, {experts}});
    const expr other = node_add_inner(g, sum.node, experts);
    const expr tiles = expr_ceil_div(g, count_pairs_of(g, &tally, other), rows);
    const expr earlier = zero_unless(g, expr_less(g, other, sum.at[0]), tiles);
    tally.starts = nest_store(g, &sum, nest_sum(g, &sum, expr_cast(g, TYPE_I32, earlier)));
    return tally;
}

/* A tile belongs to the last expert that starts no later. */
static void describe_tiles(struct op *op, struct tiling *t, const struct tally *tally, expr tiles)
{
    struct graph *g = op->g;
    const struct nest sum = nest_begin(op, NODE_REDUCE, &(struct shape){1, {tiles}});
    const expr other = node_add_inner(g, sum.node, tally->starts->shape.dims[0]);
    const expr has_started = expr_less_equal(g, load_place(g, tally->starts, &other), sum.at[0]);
    t->tile_experts = nest_store(g, &sum, plus(g, count_where(g, &sum, has_started), -1));

    const struct nest map = map_begin(op, &sum.shape);
    const expr expert = below(g, load_place(g, t->tile_experts, map.at), t->experts);
    const expr earlier = expr_sub(g, map.at[0], load_place(g, tally->starts, &expert));
    const expr left =
        expr_sub(g, count_pairs_of(g, tally, expert), expr_mul(g, earlier, tally->rows));
    t->tile_fills = nest_store_as(g, &map, TYPE_I32, left);
}

static void place_pairs(struct op *op, struct tiling *t, const struct tally *tally, expr tiles)
{
    struct graph *g = op->g;
    const struct shape pairs = shape_between(&tally->so_far->shape, 1, 2);
    const struct nest map = map_begin(op, &pairs);
    const expr expert = below(g, choice_of(g, t, map.at[0]), t->experts);
    const expr rank = expr_offset(g, load_place(g, tally->so_far, (expr[]){expert, map.at[0]}), -1);
    const expr first = expr_mul(g, load_place(g, tally->starts, &expert), tally->rows);
    t->pair_slots = nest_store_as(g, &map, TYPE_I32, expr_add(g, first, rank));

    struct value *empty =
        zeros_of(op, TYPE_I32, &(struct shape){1, {expr_mul(g, tiles, tally->rows)}});
    const struct nest scatter = nest_begin(op, NODE_SCATTER, &pairs);
    const expr slot = load_place(g, t->pair_slots, scatter.at);
    t->slot_pairs = node_scatter(g, scatter.node, empty, &slot,
                                 expr_cast(g, TYPE_I32, scatter.at[0]), COMBINE_REPLACE, NULL);
}

struct tiling tile_by_expert(struct op *op, struct value *choices, expr experts)
{
    struct graph *g = op->g;
    const expr pairs = shape_size(g, &choices->shape);
    const expr is_sorted = expr_less(g, expr_scale(g, experts, MOST_UNSORTED), pairs);
    const expr rows = choose_rows(g, pairs, experts);
    /* At worst, each expert's last tile has a single row. */
    const expr tiles = expr_add(
        g, expr_floor_div(g, expr_max(g, expr_sub(g, pairs, experts), expr_index(g, 0)), rows),
        experts);
    struct tiling t = {.choices = choices, .experts = experts, .is_sorted = is_sorted};
    t.shape = (struct shape){2,
                             {expr_select(g, is_sorted, tiles, pairs),
                              expr_select(g, is_sorted, rows, expr_index(g, 1))}};
    const struct tally tally = tally_pairs(op, &t, zero_unless(g, is_sorted, experts),
                                           zero_unless(g, is_sorted, pairs), rows);
    describe_tiles(op, &t, &tally, zero_unless(g, is_sorted, tiles));
    place_pairs(op, &t, &tally, zero_unless(g, is_sorted, tiles));
    return t;
}

static expr look_up(struct graph *g, const struct tiling *t, struct value *table, expr index,
                    expr if_unsorted)
{
    return expr_select(g, t->is_sorted, load_place(g, table, &index), if_unsorted);
}

static expr is_filled(struct graph *g, const struct tiling *t, const expr *at)
{
    return expr_less(g, at[1], look_up(g, t, t->tile_fills, at[0], expr_index(g, 1)));
}

static struct shape tiles_of(struct op *op, const struct tiling *t, expr features)
{
    struct shape shape = t->shape;
    shape_append(op, &shape, features);
    return shape;
}

struct value *gather_into_tiles(struct op *op, const struct tiling *tiling, struct value *x)
{
    struct graph *g = op->g;
    const struct shape shape = tiles_of(op, tiling, x->shape.dims[1]);
    const struct nest map = map_begin(op, &shape);
    const expr slot = shape_flatten(g, &tiling->shape, map.at);
    const expr pair = look_up(g, tiling, tiling->slot_pairs, slot, map.at[0]);
    const expr each = expr_max(g, tiling->choices->shape.dims[1], expr_index(g, 1));
    const expr token = below(g, expr_floor_div(g, pair, each), x->shape.dims[0]);
    return nest_store(
        g, &map,
        zero_unless(g, is_filled(g, tiling, map.at), expr_load(g, x, (expr[]){token, map.at[2]})));
}

expr load_from_tiles(struct graph *g, const struct tiling *tiling, struct value *x, expr token,
                     expr choice, expr feature)
{
    const expr pair = shape_flatten(g, &tiling->choices->shape, (expr[]){token, choice});
    const expr slot =
        below(g, look_up(g, tiling, tiling->pair_slots, pair, pair), shape_size(g, &tiling->shape));
    const struct position at = shape_unflatten(g, &tiling->shape, slot);
    return expr_load(g, x, (expr[]){at.at[0], at.at[1], feature});
}

struct expert_product expert_product_begin(struct op *op, const struct tiling *tiling,
                                           struct value *x, expr columns)
{
    struct graph *g = op->g;
    const struct shape shape = tiles_of(op, tiling, columns);
    struct expert_product p = {.nest = nest_begin(op, NODE_CONTRACT, &shape), .x = x};
    const expr tile = p.nest.at[0];
    p.expert = below(g, look_up(g, tiling, tiling->tile_experts, tile, choice_of(g, tiling, tile)),
                     tiling->experts);
    p.column = p.nest.at[2];
    p.k = node_add_inner(g, p.nest.node, x->shape.dims[2]);
    return p;
}

struct value *expert_product_store(struct op *op, const struct tiling *tiling,
                                   const struct expert_product *product, expr weight,
                                   struct value *bias)
{
    struct graph *g = op->g;
    const struct nest *nest = &product->nest;
    const expr term = widen(g, load_along(g, product->x, nest, 2, product->k));
    expr sum = node_contract(g, nest->node, term, weight);
    if (bias)
        sum = expr_add(g, sum, load_wide(g, bias, (expr[]){product->expert, product->column}));
    return nest_store_as(g, nest, product->x->type,
                         zero_unless(g, is_filled(g, tiling, nest->at), sum));
}
