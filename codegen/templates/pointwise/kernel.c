/* Each work-item computes `item_m` vectors of output by itself. They are neighbours along the
 * second-fastest axis, so in a depthwise convolution or a pool they share most of their loads. */
#include "codegen/templates/pointwise/pointwise.h"

#include "ir/address.h"

enum {
    MAX_ROWS = 8,
    MAX_UNROLLED_TAPS = 49,
    MAX_UNROLLED_TERMS = 200,
    WISHED_GROUP_SIZE = 128
};

struct output {
    expr point[MAX_AXES];
    expr *results;
    const char *sum; /* the C variable of the accumulator in hand */
};

struct pointwise {
    struct graph *g;
    struct kernel *k;
    const struct node *node;
    expr lane;
    int count;
    struct output outputs[MAX_ROWS];
};

/* Whether the lanes of a vector all start their walk at the same point. */
static bool walks_in_step(const struct problem *p, const struct axis_list *outer, int width)
{
    expr fastest = outer->count > 0 ? outer->axes[outer->count - 1] : NULL;
    return fastest && !(fastest->vars & p->walk.first->vars) &&
           expr_divisible(p->gen.g, fastest->extent, width);
}

static bool accumulates_vectors(const struct node *node)
{
    for (int i = 0; i < node->accumulators.count; i++) {
        const enum dtype type = node->accumulators.items[i].term->type;
        if (type != TYPE_F32 && type != TYPE_I32 && !dtype_is_byte(type))
            return false;
    }
    return true;
}

bool pointwise_fits(const struct problem *p, const struct schedule *s)
{
    struct graph *g = p->gen.g;
    const struct node *node = p->node;
    const struct axis_list outer = output_axes(g, node);
    if (s->width > (accumulates_vectors(node) ? widest_vector(p) : 1))
        return false;
    if (p->walk.first)
        return s->item_m == 1 && (s->width == 1 || walks_in_step(p, &outer, s->width));
    if (s->item_m == 1)
        return expr_divisible(g, axes_extent(g, &outer), s->width) || overlaps_vectors(p, s->width);
    return s->item_m <= MAX_ROWS && outer.count >= 2 &&
           (expr_divisible(g, outer.axes[outer.count - 1]->extent, s->width) ||
            overlaps_vectors(p, s->width)) &&
           expr_divisible(g, outer.axes[outer.count - 2]->extent, s->item_m);
}

static void place_outputs(struct pointwise *p, struct axis_list outer, expr item, int width)
{
    struct graph *g = p->g;
    expr flat = index_combine(g, item, width, p->lane);
    if (p->count == 1) {
        place_axes(g, &outer, flat, p->outputs[0].point);
        return;
    }
    expr fastest = outer.axes[--outer.count];
    expr first_row = expr_scale(g, expr_floor_div(g, flat, fastest->extent), p->count);
    for (int i = 0; i < p->count; i++) {
        p->outputs[i].point[fastest->number] = expr_floor_mod(g, flat, fastest->extent);
        place_axes(g, &outer, expr_offset(g, first_row, i), p->outputs[i].point);
    }
}

/* The last vector of each row starts early, and so repeats some results of the one before. */
static void place_overlapping_outputs(struct pointwise *p, struct axis_list outer, expr item,
                                      int width)
{
    struct graph *g = p->g;
    expr fastest = outer.axes[--outer.count];
    expr vectors = index_ceiling(g, fastest->extent, width);
    expr last = expr_offset(g, fastest->extent, -width);
    expr start = expr_min(g, expr_scale(g, expr_floor_mod(g, item, vectors), width), last);
    start = kernel_name(p->k, "start", start, expr_offset(g, last, 1));
    expr first_row = expr_scale(g, expr_floor_div(g, item, vectors), p->count);
    for (int i = 0; i < p->count; i++) {
        p->outputs[i].point[fastest->number] = expr_add(g, start, p->lane);
        place_axes(g, &outer, expr_offset(g, first_row, i), p->outputs[i].point);
    }
}

static void add_terms(struct pointwise *p, const struct accumulator *a,
                      const struct axis_list *inner, expr flat)
{
    for (int i = 0; i < p->count; i++) {
        struct output *output = &p->outputs[i];
        place_axes(p->g, inner, flat, output->point);
        const struct accumulator here = accumulator_at(p->g, a, output->point, output->results);
        emit_accumulate(p->k, output->sum, &here, p->lane);
    }
}

/* Stops where the data leaves nothing more for any of the work-item's results. */
static expr open_inner_loop(struct pointwise *p, const struct accumulator *a, expr axis)
{
    struct graph *g = p->g;
    expr useful = useful_extent(g, p->node, a, axis);
    expr end = expr_index(g, 0);
    for (int i = 0; useful && i < p->count; i++)
        end = expr_max(g, end, expr_at(g, useful, p->outputs[i].point, p->outputs[i].results));
    if (!useful || (end->vars & p->lane->vars))
        return kernel_loop(p->k, "r", axis->extent);
    const char *limit = emit_scalar(p->k, expr_min(g, end, axis->extent));
    const char *name = kernel_format(p->k, "step%d", axis->number);
    kernel_open(p->k, "for (int %s = 0; %s < %s; %s++)", name, name, limit, name);
    return kernel_variable(p->k, name, axis->extent);
}

static void walk_inner_axes(struct pointwise *p, const struct accumulator *a)
{
    struct graph *g = p->g;
    const struct axis_list inner =
        axes_by_stride(g, p->node, p->node->inner, main_address(g, a->term));
    expr taps = axes_extent(g, &inner);
    if (expr_is_const(taps) && taps->min <= MAX_UNROLLED_TAPS &&
        taps->min * p->count <= MAX_UNROLLED_TERMS) {
        for (int64_t tap = 0; tap < taps->min; tap++)
            add_terms(p, a, &inner, expr_index(g, tap));
        return;
    }
    const int depth = kernel_depth(p->k);
    expr flat = expr_index(g, 0);
    for (int i = 0; i < inner.count; i++) {
        expr extent = inner.axes[i]->extent;
        flat = expr_add(g, expr_mul(g, flat, extent), open_inner_loop(p, a, inner.axes[i]));
    }
    add_terms(p, a, &inner, flat);
    kernel_close_to(p->k, depth);
}

static void accumulate(struct pointwise *p, int number)
{
    const struct accumulator *a = &p->node->accumulators.items[number];
    for (int i = 0; i < p->count; i++) {
        struct output *output = &p->outputs[i];
        output->sum = kernel_format(p->k, "acc%d_%d", number, i);
        output->results[number] = kernel_register(p->k, output->sum, a->term->type, p->lane);
        declare_accumulator(p->k, p->g, output->sum, a, p->lane);
    }
    walk_inner_axes(p, a);
}

static expr count_items(const struct problem *p, const struct schedule *s)
{
    struct graph *g = p->gen.g;
    if (!overlaps_vectors(p, s->width))
        return index_quotient(g, node_extent(g, p->node, ~p->node->inner),
                              (int64_t)s->width * s->item_m);
    struct axis_list outer = output_axes(g, p->node);
    expr vectors = index_ceiling(g, outer.axes[--outer.count]->extent, s->width);
    return expr_mul(g, index_quotient(g, axes_extent(g, &outer), s->item_m), vectors);
}

static void open_walk(struct pointwise *p, const struct walk *walk)
{
    expr axis = p->node->axes[__builtin_ctzll(p->node->inner)];
    expr *point = p->outputs[0].point;
    const char *first = emit_scalar(p->k, expr_at(p->g, walk->first, point, NULL));
    const char *end = emit_scalar(p->k, axis->extent);
    kernel_open(p->k, "for (int row = %s; row < %s; row += %s)", first, end,
                emit_scalar(p->k, walk->step));
    point[axis->number] = kernel_variable(p->k, "row", axis->extent);
}

static void write_item(struct kernel *k, const struct problem *problem, const struct schedule *s,
                       expr item)
{
    struct graph *g = problem->gen.g;
    const struct node *node = problem->node;
    struct pointwise p = {
        .g = g, .k = k, .node = node, .lane = kernel_lane(k, s->width), .count = s->item_m};
    if (overlaps_vectors(problem, s->width))
        place_overlapping_outputs(&p, output_axes(g, node), item, s->width);
    else
        place_outputs(&p, output_axes(g, node), item, s->width);
    if (problem->walk.first)
        open_walk(&p, &problem->walk);
    for (int i = 0; i < p.count; i++)
        p.outputs[i].results =
            arena_array(g->arena, (size_t)node->accumulators.count, sizeof(expr));
    for (int i = 0; i < node->accumulators.count; i++)
        accumulate(&p, i);
    for (int i = 0; i < p.count; i++) {
        for (int j = 0; j < node->stores.count; j++)
            emit_store_at(k, g, &node->stores.items[j], p.outputs[i].point, p.outputs[i].results,
                          p.lane);
    }
}

void write_pointwise(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const struct node *node = p->node;
    struct kernel *k = begin_launch(p, node->kind == NODE_MAP ? "map" : "window");
    expr items = count_items(p, s);
    /* A large map is so quick for each work-item that starting small groups would limit it. */
    const bool is_large = target->group_size > WISHED_GROUP_SIZE && node->kind == NODE_MAP &&
                          typical_size(g, items) >= target->busy_items;
    const int group_size = is_large ? target->group_size : WISHED_GROUP_SIZE;
    expr item = kernel_independent_items(k, items, group_size);
    if (target->cache_bytes > 0 && s->item_m > 1 && node->kind != NODE_MAP)
        prefetch_tensors(k, p, item, items);
    write_item(k, p, s, item);
    add_launch(p, k, out);
}

struct launch *write_maps(const struct variant *maps, int count)
{
    struct graph *g = maps->problem->gen.g;
    struct kernel *k = begin_launch(maps->problem, "maps");
    expr total = expr_index(g, 0);
    for (int i = 0; i < count; i++)
        total = expr_add(g, total, count_items(maps[i].problem, &maps[i].schedule));
    expr item = kernel_independent_items(k, total, WISHED_GROUP_SIZE);
    expr start = expr_index(g, 0);
    for (int i = 0; i < count; i++) {
        expr items = count_items(maps[i].problem, &maps[i].schedule);
        expr own = item;
        if (i > 0) {
            kernel_open(k, "if (%s)", emit_scalar(k, expr_less_equal(g, start, item)));
            /* Named with a wider range, so that its divisions stay inside the guard. */
            own = kernel_name(k, "past", expr_sub(g, item, start), expr_add(g, total, items));
        }
        write_item(k, maps[i].problem, &maps[i].schedule, kernel_guard(k, "at", own, items));
        kernel_close_to(k, 0);
        start = expr_add(g, start, items);
    }
    return kernel_finish(k);
}
