/* NonMaxSuppression: sorts each class's boxes by score, filters them greedily, lists the rest. */
#include "frontend/ops/common/selection.h"

enum {
    F32_ONLY = 1 << TYPE_F32,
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

static struct edges sort_boxes(struct graph *g, struct op *op, struct value *order)
{
    const struct nest map = map_begin(op, &order->shape);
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

/* How many boxes a class may keep. It fails the run if the threshold is out of range. */
static expr read_limit(struct graph *g, struct op *op, expr threshold, expr count)
{
    const expr zero = expr_index(g, 0);
    const expr wanted =
        op_has_input(op, 2) ? expr_cast(g, TYPE_INDEX, op_scalar(op, 2, SIGNED)) : zero;
    const expr is_valid = expr_and(g, at_least(g, threshold, 0),
                                   expr_less_equal(g, threshold, number_like(g, threshold, 1)));
    const int fault = op_add_fault(op, "iou_threshold must be from 0 to 1");
    const expr limit = expr_select(g, is_valid, clamp(g, wanted, zero, count), expr_index(g, -1));
    return expr_checked(g, limit, expr_offset(g, count, 1), fault);
}

static struct value *filter_boxes(struct graph *g, struct op *op, struct value *order)
{
    const struct edges edges = sort_boxes(g, op, order);
    const expr count = order->shape.dims[BOX];
    const struct nest filter = nest_along(g, NODE_FILTER, &order->shape, BOX);
    struct nest other = filter;
    other.at[BOX] = node_add_inner(g, filter.node, count);
    const struct box candidate = load_box(g, &edges, filter.at);
    const struct box rival = load_box(g, &edges, other.at);
    const expr threshold =
        op_has_input(op, 3) ? op_scalar(op, 3, F32_ONLY) : expr_number(g, TYPE_F32, 0);
    other.at[BOX] = load_place(g, order, filter.at);
    const expr eligible = op_has_input(op, 4) ? expr_less(g, op_scalar(op, 4, F32_ONLY),
                                                          expr_load(g, op_input(op, 1), other.at))
                                              : expr_bool(g, true);
    return node_filter(g, filter.node, &filter.shape, filter.at, eligible,
                       overlaps(g, &candidate, &rival, threshold),
                       read_limit(g, op, threshold, count));
}

static struct value *lower_non_max_suppression(struct graph *g, struct op *op)
{
    const struct shape *boxes = &op_expect_rank(op, 0, 3, 3)->shape;
    struct value *scores = op_input_ranked(op, 1, 3);
    op_require_equal(op, boxes->dims[0], scores->shape.dims[BATCH], "the batch sizes");
    op_require_equal(op, boxes->dims[1], scores->shape.dims[BOX],
                     "the numbers of boxes and scores");
    op_require(op, equals(g, boxes->dims[2], 4), "a box must have 4 coordinates");
    struct value *order = sorted_places(op, scores, BOX, true, NULL);
    const struct selection kept =
        select_nonzero(op, filter_boxes(g, op, order), shape_size(g, &order->shape));

    const struct shape shape = {2, {kept.count, expr_index(g, 3)}};
    const struct nest map = map_begin(op, &shape);
    const struct position ranked =
        shape_unflatten(g, &order->shape, load_place(g, kept.places, map.at));
    const expr coordinate = pick_entry(g, ranked.at, order->shape.rank, map.at[1]);
    const expr box = expr_cast(g, TYPE_I64, expr_load(g, order, ranked.at));
    return nest_store(g, &map, expr_select(g, equals(g, map.at[1], BOX), box, coordinate));
}

const struct op_row suppression_ops[] = {
    {"NonMaxSuppression", 10, 2, 5, F32_ONLY, lower_non_max_suppression, 0},
    {0},
};
