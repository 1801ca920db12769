/* Writes the integer GEMM: its staging of rows and panels, and its main loop. */
#include "codegen/templates/blocked/quads.h"

#include "ir/address.h"
#include "ir/centred.h"

enum {
    MOST_UNROLLED_TAPS = 49
};

struct quads {
    struct graph *g;
    struct kernel *k;
    const struct contraction *c;
    const struct schedule *s;
    struct register_tile sums;
    struct tile_place place;
    const char *vector; /* the C type of the sums */
    expr runs;
    expr run_quads;
    int fetched;        /* quads of a row, by one load */
    const char *planes; /* their number, in C */
    bool splits;        /* quads into planes, on the cores that need it */
    bool stages_rows;
    bool stages_panels;
};

/* Stands for guard ? load : padding, where the load may have its sign flipped. */
struct source {
    expr guard;
    expr load;
    expr padding;
    bool is_flipped;
};

/* At a point of the flat axes. False if the operand has another form, as an empty one has. */
static bool find_source(struct graph *g, const struct operand *operand, const expr *point,
                        struct source *source)
{
    struct centred c;
    if (!as_centred(g, operand->element, &c))
        return false;
    expr parts[] = {c.guard, c.byte, expr_number(g, TYPE_U8, 0)};
    if (c.byte->op == OP_SELECT && expr_is(c.guard, 1))
        memcpy(parts, c.byte->args, sizeof parts);
    expr stored = unflipped(parts[1]);
    *source = (struct source){expr_substitute(g, parts[0], point, FLAT_AXES),
                              expr_substitute(g, stored ? stored : parts[1], point, FLAT_AXES),
                              expr_substitute(g, parts[2], point, FLAT_AXES), stored != NULL};
    return source->load->op == OP_LOAD;
}

static expr run_length(const struct contraction *c)
{
    return c->a.padded_depth ? c->a.padded_depth : c->k_run;
}

static expr count_runs(struct graph *g, const struct contraction *c)
{
    const bool is_whole = c->a.padded_depth || expr_is(c->k_run, 0);
    return is_whole ? expr_index(g, 1) : expr_floor_div(g, c->extents[AXIS_K], c->k_run);
}

static bool fetches_at_once(struct graph *g, const struct contraction *c, int bytes)
{
    expr lane = lane_variable(g, bytes);
    expr step = expr_var(g, AXIS_K, index_quotient(g, run_length(c), bytes));
    expr start = expr_mul(g, expr_var(g, FLAT_AXES, count_runs(g, c)), run_length(c));
    const expr point[FLAT_AXES] = {[AXIS_K] =
                                       expr_add(g, start, index_combine(g, step, bytes, lane))};
    struct source source;
    if (!expr_divisible(g, run_length(c), bytes) || !find_source(g, &c->a, point, &source))
        return false;
    expr address = load_address(g, source.load);
    /* A constant's elements may become literals, which have no address. */
    return !source.load->source->data && !(address->has & HAS_CHECK) &&
           !((source.guard->vars | source.padding->vars) & lane->vars) &&
           is_aligned_vector(g, address, lane);
}

int row_quads_at_once(struct graph *g, const struct contraction *c, int width)
{
    while (width > 0 && !fetches_at_once(g, c, width * QUAD_BYTES))
        width /= 2;
    return width;
}

static const char *words_type(const struct quads *q, int count)
{
    return kernel_type(q->k, TYPE_I32, kernel_lane(q->k, count));
}

/* `count` quads of an operand, from the one at that row or column on. */
static const char *fetch_quads(const struct quads *q, const struct operand *operand, expr own,
                               expr quad, int count)
{
    struct kernel *k = q->k;
    const char *type = words_type(q, count);
    expr point[FLAT_AXES] = {q->place.batch, [AXIS_K] = expr_scale(q->g, quad, QUAD_BYTES)};
    point[operand->own] = own;
    struct source source;
    if (!find_source(q->g, operand, point, &source))
        return kernel_format(k, "(%s)(0)", type);
    const char *quads =
        kernel_format(k, "*(global const %s *)(%s)%s", type, emit_pointer(k, source.load),
                      source.is_flipped ? " ^ as_int(0x80808080U)" : "");
    if (expr_is(source.guard, 1))
        return quads;
    const char *is_inside = emit_scalar(k, source.guard);
    return kernel_format(k, "%s ? %s : (%s)(as_int((uint)%s * 0x01010101U))", is_inside, quads,
                         type, emit_scalar(k, source.padding));
}

static const char *row_plane(const struct quads *q, expr row, expr quad, int count)
{
    return kernel_format(q->k, q->splits ? "ROW_PLANE(%s, plane)" : "(%s) ^ ROW_FLIP",
                         fetch_quads(q, &q->c->a, row, quad, count));
}

static const char *fetch_columns(const struct quads *q, int vector, expr quad)
{
    expr in_panel = expr_index(q->g, (int64_t)vector * q->s->width);
    expr column = index_combine(q->g, q->place.panel, q->s->item_n, in_panel);
    return fetch_quads(q, &q->c->b, column, quad, q->s->width);
}

/* Goes along k, `count` quads at a time, and returns the number of the first. */
static expr open_quads(const struct quads *q, int count)
{
    /* The taps of a picture's window are single quads. Unrolled, they share their guards. */
    const bool unrolls =
        q->stages_rows && expr_is(q->run_quads, 1) && q->runs->max <= MOST_UNROLLED_TAPS;
    expr run = unrolls ? kernel_unrolled_loop(q->k, "run", (int)q->runs->max)
                       : kernel_loop(q->k, "run", q->runs);
    expr start = expr_mul(q->g, run, q->run_quads);
    expr step = kernel_loop(q->k, "quad", index_quotient(q->g, q->run_quads, count));
    return index_combine(q->g, step, count, start);
}

static expr count_quads(const struct quads *q)
{
    return expr_mul(q->g, q->runs, q->run_quads);
}

static void open_planes(const struct quads *q)
{
    kernel_open(q->k, "_Pragma(\"unroll\") for (int plane = 0; plane < %s; plane++)", q->planes);
}

/* Rows beyond the last are copies of it, up to the end of its register tile. */
static void stage_rows(const struct quads *q, expr first_row, expr passes)
{
    struct graph *g = q->g;
    struct kernel *k = q->k;
    const int depth = kernel_depth(k);
    const int quads = (int)count_quads(q)->min;
    const char *type = words_type(q, q->fetched);
    kernel_line(k, "union { %s vectors[%d][%s][%d]; int words[%d][%s][%d]; } rows;", type,
                q->s->tile_m, q->planes, quads / q->fetched, q->s->tile_m, q->planes, quads);
    expr i = kernel_loop(k, "i", expr_scale(g, passes, q->s->item_m));
    expr row = kernel_clamp(k, "row", expr_add(g, first_row, i), q->c->extents[AXIS_M]);
    expr quad = open_quads(q, q->fetched);
    const char *fetched = row_plane(q, row, quad, q->fetched);
    const char *vector = emit_scalar(k, index_quotient(g, quad, q->fetched));
    open_planes(q);
    kernel_line(k, "rows.vectors[%s][plane][%s] = %s;", emit_scalar(k, i), vector, fetched);
    kernel_close_to(k, depth);
}

static const char *column_plane(const struct quads *q, int vector, expr quad)
{
    const char *quads = fetch_columns(q, vector, quad);
    return q->splits ? kernel_format(q->k, "column_plane%d(%s, plane)", q->s->width, quads) : quads;
}

static void stage_panel(const struct quads *q)
{
    struct kernel *k = q->k;
    const int depth = kernel_depth(k);
    kernel_line(k, "%s columns[QUAD_PLANES][%d][%d];", q->vector, (int)count_quads(q)->min,
                q->sums.vectors);
    expr quad = kernel_loop(k, "quad", count_quads(q));
    open_planes(q);
    for (int j = 0; j < q->sums.vectors; j++)
        kernel_line(k, "columns[plane][%s][%d] = %s;", emit_scalar(k, quad), j,
                    column_plane(q, j, quad));
    kernel_close_to(k, depth);
}

/* What flipping the rows adds to each column's sums. */
static void find_excess(const struct quads *q)
{
    struct kernel *k = q->k;
    const int depth = kernel_depth(k);
    declare_zeros(k, q->vector, "excess", q->sums.vectors, 0);
    kernel_open(k, "if (ROW_FLIP)");
    expr quad = kernel_loop(k, "quad", count_quads(q));
    for (int j = 0; j < q->sums.vectors; j++)
        kernel_line(k, "excess[%d] = add_planes%d(excess[%d], (%s)(ROW_FLIP), %s);", j, q->s->width,
                    j, q->vector, fetch_columns(q, j, quad));
    kernel_close_to(k, depth);
}

static const char *staged_word(const struct quads *q, expr in_block, expr quad)
{
    const char *row = emit_scalar(q->k, in_block);
    return kernel_format(q->k, "rows.words[%s][plane][%s]", row, emit_scalar(q->k, quad));
}

static void multiply(const struct quads *q, expr pass)
{
    struct graph *g = q->g;
    struct kernel *k = q->k;
    const int depth = kernel_depth(k);
    expr rows[MAX_REGISTER_ROWS] = {0};
    for (int i = 0; i < q->sums.rows && !q->stages_rows; i++)
        rows[i] =
            kernel_clamp(k, "row", expr_offset(g, q->place.first_row, i), q->c->extents[AXIS_M]);
    /* With both planes in one loop, compilers run out of registers. */
    if (q->stages_panels)
        kernel_open(k, "_Pragma(\"unroll 1\") for (int plane = 0; plane < %s; plane++)", q->planes);
    expr quad = q->stages_rows ? kernel_loop(k, "quad", count_quads(q)) : open_quads(q, 1);
    if (!q->stages_panels)
        open_planes(q);
    for (int j = 0; j < q->sums.vectors; j++) {
        const char *b = q->stages_panels
                            ? kernel_format(k, "columns[plane][%s][%d]", emit_scalar(k, quad), j)
                            : column_plane(q, j, quad);
        kernel_line(k, "const %s b%d = %s;", q->vector, j, b);
    }
    for (int i = 0; i < q->sums.rows; i++) {
        expr in_block = index_combine(g, pass, q->sums.rows, expr_index(g, i));
        kernel_line(k, "const %s a%d = (%s)(%s);", q->vector, i, q->vector,
                    q->stages_rows ? staged_word(q, in_block, quad)
                                   : row_plane(q, rows[i], quad, 1));
        for (int j = 0; j < q->sums.vectors; j++)
            kernel_line(k, "acc[%d][%d] = add_%s%d(acc[%d][%d], a%d, b%d);", i, j,
                        q->splits ? "planes" : "quads", q->s->width, i, j, i, j);
    }
    kernel_close_to(k, depth);
}

static void declare_sums(const struct quads *q)
{
    expr i;
    expr j;
    const int depth = kernel_depth(q->k);
    kernel_line(q->k, "%s acc[%d][%d];", q->vector, q->sums.rows, q->sums.vectors);
    const char *subscript = open_register_loops(&q->sums, &i, &j);
    kernel_line(q->k, "acc%s = as_%s(-as_u%s(excess[%s]));", subscript, q->vector, q->vector,
                emit_scalar(q->k, j));
    kernel_close_to(q->k, depth);
}

/* Of `total` things in parts of `most`, how many that part has. */
static expr count_in_part(struct graph *g, expr total, expr part, int most)
{
    if (most == 1 || expr_divisible(g, total, most))
        return expr_index(g, most);
    return expr_min(g, expr_sub(g, total, expr_scale(g, part, most)), expr_index(g, most));
}

static void compute_block(struct quads *q, const struct target *target, expr block, expr group)
{
    struct graph *g = q->g;
    struct kernel *k = q->k;
    const struct schedule *s = q->s;
    const int most_passes = s->tile_m / s->item_m;
    const int most_panels = s->tile_n / s->item_n;
    expr tiles = index_ceiling(g, q->c->extents[AXIS_M], s->item_m);
    expr panels = index_quotient(g, q->c->b.readable, s->item_n);
    expr passes = count_in_part(g, tiles, block, most_passes);
    if (q->stages_rows)
        stage_rows(q, expr_scale(g, block, s->tile_m), passes);
    expr panel = kernel_loop(k, "in_group", count_in_part(g, panels, group, most_panels));
    q->place.panel = kernel_name(k, "panel", index_combine(g, group, most_panels, panel), panels);
    if (q->stages_panels)
        stage_panel(q);
    find_excess(q);
    expr pass = kernel_loop(k, "pass", passes);
    expr tile = kernel_name(k, "tile", index_combine(g, block, most_passes, pass), tiles);
    q->place.first_row = expr_scale(g, tile, s->item_m);
    if (target->cache_bytes > 0)
        prefetch_results(&q->sums, g, q->c, &q->place);
    declare_sums(q);
    multiply(q, pass);
    store_register_tile(&q->sums, g, target, q->c, &q->place);
}

static bool can_stage(const struct target *target, expr depth, int count)
{
    return target->has_large_private_memory && expr_is_const(depth) && depth->min > 0 &&
           depth->min * count * STAGED_BYTES_PER_STEP <= MOST_STAGED_BYTES;
}

void write_quads(const struct problem *p, const struct schedule *s, struct step_list *out)
{
    struct graph *g = p->gen.g;
    const struct target *target = p->gen.target;
    const struct contraction *c = p->contraction;
    struct kernel *k = begin_launch(p, "quads");
    expr depth = c->extents[AXIS_K];
    struct quads q = {.g = g, .k = k, .c = c, .s = s, .sums = register_tile_for(k, s)};
    q.runs = count_runs(g, c);
    q.run_quads = index_quotient(g, run_length(c), QUAD_BYTES);
    q.fetched = row_quads_at_once(g, c, s->width);
    q.splits = s->tile_k != QUAD_BYTES;
    q.planes = q.splits ? "QUAD_PLANES" : "1";
    q.stages_rows = can_stage(target, depth, s->tile_m);
    q.stages_panels = q.splits && s->tile_m > s->item_m && can_stage(target, depth, s->item_n);
    q.vector = words_type(&q, s->width);
    define_quad_products(k, g->arena, s->width);
    const struct shape grid = {3,
                               {c->extents[AXIS_BATCH], index_ceiling(g, c->b.readable, s->tile_n),
                                index_ceiling(g, c->extents[AXIS_M], s->tile_m)}};
    expr item = kernel_independent_items(k, shape_size(g, &grid), target->efficient_group_size);
    const struct position at = shape_unflatten(g, &grid, item);
    q.place.batch = name_batch(k, g, c, at.at[0]);
    expr group = kernel_name(k, "group", at.at[1], grid.dims[1]);
    compute_block(&q, target, kernel_name(k, "block", at.at[2], grid.dims[2]), group);
    add_launch(p, k, out);
}
