/* NonMaxSuppression: sorts by score the boxes that pass its threshold, filters each class's
 * greedily, and lists the rest. */
#include "frontend/ops/common/selection.h"

#include "ir/control.h"

#include <math.h>

enum {
    F32_ONLY = 1 << TYPE_F32,
    TYPICAL_CANDIDATES = 1024,
    /* The dimensions of the scores. */
    BATCH = 0,
    BOX = 2
};

struct box {
    expr low[2];
    expr high[2];
};

static struct box read_box(struct graph *g, struct value *boxes, expr batch, expr number,
                           bool is_centred)
{
    struct box box = {0};
    for (int d = 0; d < 2; d++) {
        const expr a = expr_load(g, boxes, (expr[]){batch, number, expr_index(g, d)});
        const expr b = expr_load(g, boxes, (expr[]){batch, number, expr_index(g, d + 2)});
        box.low[d] = is_centred ? expr_sub(g, a, times(g, b, 0.5)) : expr_min(g, a, b);
        box.high[d] = is_centred ? expr_add(g, a, times(g, b, 0.5)) : expr_max(g, a, b);
    }
    return box;
}

/* Each edge of the boxes as a tensor, in each class's order. */
struct edges {
    struct value *low[2];
    struct value *high[2];
};

static struct edges sort_boxes(struct graph *g, struct op *op, struct value *order, expr count)
{
    const struct nest map = map_resized(op, order, BOX, count);
    const struct box box = read_box(g, op_input(op, 0), map.at[BATCH], load_place(g, order, map.at),
                                    attr_flag(op, "center_point_box", false));
    struct edges edges = {0};
    for (int d = 0; d < 2; d++) {
        edges.low[d] = nest_store(g, &map, box.low[d]);
        edges.high[d] = nest_store(g, &map, box.high[d]);
    }
    return edges;
}

static struct box load_box(struct graph *g, const struct edges *edges, const expr *at)
{
    struct box box = {0};
    for (int d = 0; d < 2; d++) {
        box.low[d] = expr_load(g, edges->low[d], at);
        box.high[d] = expr_load(g, edges->high[d], at);
    }
    return box;
}

static expr area(struct graph *g, const struct box *box)
{
    return expr_mul(g, expr_sub(g, box->high[0], box->low[0]),
                    expr_sub(g, box->high[1], box->low[1]));
}

static expr overlaps(struct graph *g, const struct box *a, const struct box *b, expr threshold)
{
    struct box common = {0};
    expr meet = expr_bool(g, true);
    for (int d = 0; d < 2; d++) {
        /* Cheaper than MIN and MAX; a NaN still reaches the areas. */
        common.low[d] = expr_select(g, expr_less(g, a->low[d], b->low[d]), b->low[d], a->low[d]);
        common.high[d] =
            expr_select(g, expr_less(g, b->high[d], a->high[d]), b->high[d], a->high[d]);
        meet = expr_and(g, meet, expr_less(g, common.low[d], common.high[d]));
    }
    const expr both = area(g, &common);
    const expr either = expr_sub(g, expr_add(g, area(g, a), area(g, b)), both);
    return expr_and(g, meet, expr_less(g, threshold, divide(g, both, either)));
}

static expr overlap_threshold(struct graph *g, struct op *op)
{
    return op_has_input(op, 3) ? op_scalar(op, 3, F32_ONLY) : expr_number(g, TYPE_F32, 0);
}

/* How many boxes a class may keep. It fails the run if the threshold is out of range. */
static expr read_limit(struct graph *g, struct op *op, expr count)
{
    const expr threshold = overlap_threshold(g, op);
    const expr zero = expr_index(g, 0);
    const expr wanted =
        op_has_input(op, 2) ? expr_cast(g, TYPE_INDEX, op_scalar(op, 2, SIGNED)) : zero;
    const expr is_valid = expr_and(g, at_least(g, threshold, 0),
                                   expr_less_equal(g, threshold, number_like(g, threshold, 1)));
    const int fault = op_add_fault(op, "iou_threshold must be from 0 to 1");
    const expr limit = expr_select(g, is_valid, clamp(g, wanted, zero, count), expr_index(g, -1));
    return expr_checked(g, limit, expr_offset(g, count, 1), fault);
}

static expr passes(struct graph *g, struct op *op, const expr *at)
{
    if (!op_has_input(op, 4))
        return expr_bool(g, true);
    return expr_less(g, op_scalar(op, 4, F32_ONLY), expr_load(g, op_input(op, 1), at));
}

/* The most boxes that pass in any class, which the host reads from the device. Few of a detector's
 * do, and all later work is for these. */
static expr count_candidates(struct graph *g, struct op *op)
{
    const struct shape *shape = &op_input(op, 1)->shape;
    const expr all = shape->dims[BOX];
    if (!op_has_input(op, 4) || all->max <= 1)
        return all;
    const struct nest row = nest_along(g, NODE_REDUCE, shape, BOX);
    struct value *counts = reduction_store(
        g, &row, false, nest_sum(g, &row, expr_cast(g, TYPE_I32, passes(g, op, row.at))));
    const struct nest classes = nest_across(g, NODE_REDUCE, &counts->shape, axes_between(0, BOX));
    const expr largest = node_accumulate(g, classes.node, OP_MAX, expr_load(g, counts, classes.at));
    /* Reading the limit here checks the other threshold even if no box passes. */
    const expr needed = zero_unless(g, at_least(g, read_limit(g, op, all), 1),
                                    expr_max(g, largest, number_like(g, largest, 0)));
    expr count = load_place(g, reduction_store(g, &classes, false, needed), classes.at);
    const int64_t typical = typical_size(g, all);
    graph_read(g, arena_printf(g->arena, "%s.candidates", g->origin), &count, 1,
               (struct size_range){0, typical < TYPICAL_CANDIDATES ? typical : TYPICAL_CANDIDATES,
                                   all->max < INT32_MAX ? all->max : INT32_MAX});
    return count;
}

/* Boxes that do not pass all tie for the last place, so selecting the others costs little. */
static struct value *order_candidates(struct graph *g, struct op *op, expr count)
{
    struct value *scores = op_input(op, 1);
    const struct nest sort = sort_begin(op, &scores->shape, BOX, count);
    node_add_key(g, sort.node,
                 expr_select(g, passes(g, op, sort.at), expr_load(g, scores, sort.at),
                             expr_number(g, TYPE_F32, -INFINITY)),
                 true);
    return node_store_order(g, sort.node, &sort.shape, sort.at);
}

static struct value *filter_boxes(struct graph *g, struct op *op, struct value *order, expr count)
{
    const struct edges edges = sort_boxes(g, op, order, count);
    const struct nest filter = nest_along(g, NODE_FILTER, &edges.low[0]->shape, BOX);
    struct nest other = filter;
    other.at[BOX] = node_add_inner(g, filter.node, count);
    const struct box candidate = load_box(g, &edges, filter.at);
    const struct box rival = load_box(g, &edges, other.at);
    other.at[BOX] = load_place(g, order, filter.at);
    return node_filter(g, filter.node, &filter.shape, filter.at, passes(g, op, other.at),
                       overlaps(g, &candidate, &rival, overlap_threshold(g, op)),
                       read_limit(g, op, count));
}

static struct value *lower_non_max_suppression(struct graph *g, struct op *op)
{
    const struct shape *boxes = &op_expect_rank(op, 0, 3, 3)->shape;
    struct value *scores = op_input_ranked(op, 1, 3);
    op_require_equal(op, boxes->dims[0], scores->shape.dims[BATCH], "the batch sizes");
    op_require_equal(op, boxes->dims[1], scores->shape.dims[BOX],
                     "the numbers of boxes and scores");
    op_require(op, equals(g, boxes->dims[2], 4), "a box must have 4 coordinates");
    const expr count = count_candidates(g, op);
    struct value *order = order_candidates(g, op, count);
    struct value *verdicts = filter_boxes(g, op, order, count);
    const struct selection kept = select_nonzero(op, verdicts, shape_size(g, &verdicts->shape));

    const struct shape shape = {2, {kept.count, expr_index(g, 3)}};
    const struct nest map = map_begin(op, &shape);
    const struct position ranked =
        shape_unflatten(g, &verdicts->shape, load_place(g, kept.places, map.at));
    const expr coordinate = pick_entry(g, ranked.at, order->shape.rank, map.at[1]);
    const expr box = expr_cast(g, TYPE_I64, expr_load(g, order, ranked.at));
    return nest_store(g, &map, expr_select(g, equals(g, map.at[1], BOX), box, coordinate));
}

const struct op_row suppression_ops[] = {
    {"NonMaxSuppression", 10, 2, 5, F32_ONLY, lower_non_max_suppression, 0},
    {0},
};
