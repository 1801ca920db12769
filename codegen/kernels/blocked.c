/* A contraction with no local memory and no barrier. Each work-item keeps `item_m` rows of one
 * panel in vector registers, and for each k multiplies the panel's packed row by a scalar of a. */
#include "codegen/kernels/kernels.h"

#include "ir/address.h"

enum {
    MAX_ROWS = 12,
    CACHE_FLOATS = 96 * 1024,
    MAX_ZEROS = 1 << 20,
    WISHED_GROUP_SIZE = 64
};

struct blocked {
    struct graph *g;
    struct kernel *k;
    const struct contraction *c;
    const struct schedule *s;
    int vectors; /* in a row of the panel */
    expr batch;
    expr first_row;
    expr panel;
    expr rows[MAX_ROWS];
};

bool blocked_fits(const struct target *target, const struct schedule *s)
{
    return s->width > 1 && s->width <= target->vector_width && s->item_m <= MAX_ROWS &&
           s->item_n % s->width == 0;
}

/* Consecutive work-items share whichever operand the cache cannot hold whole. */
static void find_tile(struct blocked *b, const struct target *target)
{
    struct graph *g = b->g;
    const struct contraction *c = b->c;
    expr row_tiles = expr_ceil_div(g, c->extents[AXIS_M], expr_index(g, b->s->item_m));
    expr panels = expr_floor_div(g, c->b.readable, expr_index(g, b->s->item_n));
    const int64_t n = typical_size(g, c->b.readable);
    const bool shares_panel =
        target->suits == CPU_DEVICE && n * typical_size(g, c->extents[AXIS_K]) > CACHE_FLOATS;
    const struct shape grid = {3,
                               {c->extents[AXIS_BATCH], shares_panel ? panels : row_tiles,
                                shares_panel ? row_tiles : panels}};
    expr item = kernel_independent_items(b->k, shape_size(g, &grid),
                                         target->suits == CPU_DEVICE ? 1 : WISHED_GROUP_SIZE);
    const struct position tile = shape_unflatten(g, &grid, item);
    b->batch = kernel_name(b->k, "batch", tile.at[0], grid.dims[0]);
    b->panel = kernel_name(b->k, "panel", tile.at[shares_panel ? 1 : 2], panels);
    b->first_row = expr_scale(
        g, kernel_name(b->k, "tile", tile.at[shares_panel ? 2 : 1], row_tiles), b->s->item_m);
    for (int i = 0; i < b->s->item_m; i++)
        b->rows[i] = kernel_clamp(b->k, "row", expr_offset(g, b->first_row, i), c->extents[AXIS_M]);
}

/* If a is a load padded with zeros, under a guard that holds for a whole run: its stride there. */
static int64_t padded_stride(const struct blocked *b, expr run)
{
    struct graph *g = b->g;
    expr step = expr_var(g, AXIS_K, b->c->k_run);
    expr a = operand_at(g, &b->c->a, b->batch, b->rows[0],
                        expr_add(g, expr_mul(g, run, b->c->k_run), step));
    if (a->op != OP_SELECT || a->args[1]->op != OP_LOAD || !expr_is(a->args[2], 0) ||
        (a->args[0]->vars & step->vars))
        return 0;
    expr address = load_address(g, a->args[1]);
    expr stride = address_stride(g, address, step);
    if (!stride || (address->has & HAS_LOAD) || !expr_is_const(stride) || stride->min < 0)
        return 0;
    return expr_mul(g, stride, b->c->k_run)->max <= MAX_ZEROS && b->c->k_run->min > 0 ? stride->min
                                                                                      : 0;
}

static const char *pointer_to_zeros(const struct blocked *b, int64_t stride)
{
    struct graph *g = b->g;
    const struct shape shape = {1, {expr_index(g, stride * b->c->k_run->max + 1)}};
    struct node *map = node_create(g, NODE_MAP);
    const struct position position = node_add_outers(g, map, &shape);
    struct value *zeros = node_store(g, map, &shape, position.at, expr_number(g, TYPE_F32, 0));
    return emit_pointer(b->k, expr_load(g, zeros, (expr[]){expr_index(g, 0)}));
}

/* Rows in the padding read zeros instead, which leaves the innermost loop without a branch. */
static void point_at_rows(const struct blocked *b, expr run_start, int64_t stride)
{
    const char *zeros = pointer_to_zeros(b, stride);
    for (int i = 0; i < b->s->item_m; i++) {
        expr a = operand_at(b->g, &b->c->a, b->batch, b->rows[i], run_start);
        const char *pointer = zeros;
        if (a->op == OP_LOAD) {
            pointer = emit_pointer(b->k, a);
        } else if (a->op == OP_SELECT) {
            const char *is_inside = emit_scalar(b->k, a->args[0]);
            pointer = kernel_format(b->k, "%s ? %s : %s", is_inside, emit_pointer(b->k, a->args[1]),
                                    zeros);
        }
        kernel_line(b->k, "global const float *a%d = %s;", i, pointer);
    }
}

static expr first_column(const struct blocked *b)
{
    return expr_scale(b->g, b->panel, b->s->item_n);
}

static void multiply(const struct blocked *b)
{
    struct graph *g = b->g;
    struct kernel *k = b->k;
    const struct contraction *c = b->c;
    const int depth = kernel_depth(k);
    expr lane = kernel_lane(k, b->s->width);
    expr runs = expr_is(c->k_run, 0) ? c->k_run : expr_floor_div(g, c->extents[AXIS_K], c->k_run);
    expr run = kernel_loop(k, "run", runs);
    expr run_start = expr_mul(g, run, c->k_run);
    const int64_t stride = padded_stride(b, run);
    if (stride)
        point_at_rows(b, run_start, stride);
    expr step = kernel_loop(k, "k", c->k_run);
    expr at = expr_add(g, run_start, step);
    for (int i = 0; i < b->s->item_m; i++) {
        const char *a = kernel_format(k, "a%d[%s]", i, emit_scalar(k, expr_scale(g, step, stride)));
        if (!stride)
            a = emit_scalar(k, operand_at(g, &c->a, b->batch, b->rows[i], at));
        for (int j = 0; j < b->vectors; j++) {
            expr column =
                expr_add(g, expr_offset(g, first_column(b), (int64_t)j * b->s->width), lane);
            const char *vector = emit_vector(k, operand_at(g, &c->b, b->batch, column, at), lane);
            kernel_line(k, "acc[%d][%d] += %s * %s;", i, j, a, vector);
        }
    }
    kernel_close_to(k, depth);
}

static const char *open_tile_loops(const struct blocked *b, expr *i, expr *j)
{
    *i = kernel_unrolled_loop(b->k, "i", b->s->item_m);
    *j = kernel_unrolled_loop(b->k, "j", b->vectors);
    return kernel_format(b->k, "[%s][%s]", emit_scalar(b->k, *i), emit_scalar(b->k, *j));
}

static void declare_sums(const struct blocked *b)
{
    expr i;
    expr j;
    const char *type = kernel_type(b->k, TYPE_F32, kernel_lane(b->k, b->s->width));
    kernel_line(b->k, "%s acc[%d][%d];", type, b->s->item_m, b->vectors);
    kernel_line(b->k, "acc%s = 0;", open_tile_loops(b, &i, &j));
    kernel_close_to(b->k, 0);
}

static void store_vectors(const struct blocked *b)
{
    struct graph *g = b->g;
    struct kernel *k = b->k;
    expr i;
    expr j;
    const char *sums = kernel_format(k, "acc%s", open_tile_loops(b, &i, &j));
    expr lane = kernel_lane(k, b->s->width);
    expr vector_count = expr_floor_div(g, b->c->extents[AXIS_N], expr_index(g, b->s->width));
    expr row = kernel_guard(k, "m", expr_add(g, b->first_row, i), b->c->extents[AXIS_M]);
    expr vector =
        kernel_guard(k, "n", expr_add(g, expr_scale(g, b->panel, b->vectors), j), vector_count);
    const expr position[] = {b->batch, row, expr_add(g, expr_scale(g, vector, b->s->width), lane)};
    emit_epilogue(k, g, b->c, position, sums, lane);
}

/* Through memory, so that one copy of the epilogue serves the whole tile. */
static void store_scalars(const struct blocked *b)
{
    struct graph *g = b->g;
    struct kernel *k = b->k;
    const struct schedule *s = b->s;
    expr i;
    expr j;
    const char *type = kernel_type(k, TYPE_F32, kernel_lane(k, s->width));
    kernel_line(k, "union { %s vectors[%d][%d]; float scalars[%d][%d]; } sums;", type, s->item_m,
                b->vectors, s->item_m, s->item_n);
    const char *subscript = open_tile_loops(b, &i, &j);
    kernel_line(k, "sums.vectors%s = acc%s;", subscript, subscript);
    kernel_close_to(k, 0);
    expr zero = expr_index(g, 0);
    expr rows_left = expr_sub(g, b->c->extents[AXIS_M], b->first_row);
    expr columns_left = expr_sub(g, b->c->extents[AXIS_N], first_column(b));
    i = kernel_strided_loop(k, "i", zero, expr_min(g, rows_left, expr_index(g, s->item_m)), 1);
    j = kernel_strided_loop(k, "j", zero, expr_min(g, columns_left, expr_index(g, s->item_n)), 1);
    const expr position[] = {
        b->batch, kernel_name(k, "m", expr_add(g, b->first_row, i), b->c->extents[AXIS_M]),
        kernel_name(k, "n", expr_add(g, first_column(b), j), b->c->extents[AXIS_N])};
    const char *sum =
        kernel_format(k, "sums.scalars[%s][%s]", emit_scalar(k, i), emit_scalar(k, j));
    emit_epilogue(k, g, b->c, position, sum, zero);
}

struct launch *write_blocked(const struct generator *gen, const struct contraction *c,
                             const struct schedule *s)
{
    struct kernel *k = kernel_begin(gen->g, "blocked", gen->largest_sizes);
    struct blocked b = {.g = gen->g, .k = k, .c = c, .s = s, .vectors = s->item_n / s->width};
    find_tile(&b, gen->target);
    declare_sums(&b);
    multiply(&b);
    if (stores_whole_vectors(gen->g, c, s->width))
        store_vectors(&b);
    else
        store_scalars(&b);
    return kernel_finish(k);
}
