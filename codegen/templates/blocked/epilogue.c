/* Writes the epilogue of a register tile, whose sums are floats or integers. */
#include "codegen/templates/blocked/blocked.h"

#include "ir/address.h"

enum {
    SHORT_EPILOGUE = 12
};

struct epilogue {
    struct graph *g;
    const struct contraction *c;
    const struct register_tile *sums;
    const struct tile_place *place;
};

static void store_vectors(const struct epilogue *e)
{
    struct graph *g = e->g;
    struct kernel *k = e->sums->k;
    expr i;
    expr j;
    const char *sums = kernel_format(k, "acc%s", open_register_loops(e->sums, &i, &j));
    expr lane = kernel_lane(k, e->sums->width);
    expr vector_count = index_quotient(g, e->c->extents[AXIS_N], e->sums->width);
    expr row = kernel_guard(k, "m", expr_add(g, e->place->first_row, i), e->c->extents[AXIS_M]);
    expr vector =
        kernel_guard(k, "n", index_combine(g, e->place->panel, e->sums->vectors, j), vector_count);
    const expr position[] = {e->place->batch, row, index_combine(g, vector, e->sums->width, lane)};
    emit_epilogue(k, g, e->c, position, sums, lane);
}

static expr loop_up_to(const struct epilogue *e, const char *name, expr count, int most)
{
    expr limit = expr_min(e->g, count, expr_index(e->g, most));
    return kernel_strided_loop(e->sums->k, name, expr_index(e->g, 0), limit, 1);
}

static bool results_run_along_rows(const struct epilogue *e)
{
    expr row = expr_var(e->g, AXIS_M, e->c->extents[AXIS_M]);
    return row->op == OP_VAR &&
           address_stride(e->g, e->c->stores.items[0].address, row) == expr_index(e->g, 1);
}

/* Through memory, so that one copy of the epilogue serves the whole tile, in vectors of `width`. */
static void store_in_loops(const struct epilogue *e, int width)
{
    struct graph *g = e->g;
    struct kernel *k = e->sums->k;
    const struct register_tile *t = e->sums;
    const enum dtype type = e->c->sum_type;
    const int depth = kernel_depth(k);
    const int parts = t->vectors * t->width / width;
    expr lane = kernel_lane(k, width);
    expr i;
    expr j;
    kernel_line(k, "union { %s vectors[%d][%d]; %s parts[%d][%d]; } sums;",
                kernel_type(k, type, kernel_lane(k, t->width)), t->rows, e->sums->vectors,
                kernel_type(k, type, lane), t->rows, parts);
    const char *subscript = open_register_loops(e->sums, &i, &j);
    kernel_line(k, "sums.vectors%s = acc%s;", subscript, subscript);
    kernel_close_to(k, depth);
    expr all_parts = index_quotient(g, e->c->extents[AXIS_N], width);
    expr first_part = expr_scale(g, e->place->panel, parts);
    expr rows_left = expr_sub(g, e->c->extents[AXIS_M], e->place->first_row);
    expr parts_left = expr_sub(g, all_parts, first_part);
    const bool rows_are_neighbours = width == 1 && results_run_along_rows(e);
    if (!rows_are_neighbours)
        i = loop_up_to(e, "i", rows_left, t->rows);
    j = loop_up_to(e, "j", parts_left, parts);
    if (rows_are_neighbours)
        i = loop_up_to(e, "i", rows_left, t->rows);
    expr row = kernel_name(k, "m", expr_add(g, e->place->first_row, i), e->c->extents[AXIS_M]);
    expr part = kernel_name(k, "n", expr_add(g, first_part, j), all_parts);
    const expr position[] = {e->place->batch, row, index_combine(g, part, width, lane)};
    const char *sum = kernel_format(k, "sums.parts[%s][%s]", emit_scalar(k, i), emit_scalar(k, j));
    emit_epilogue(k, g, e->c, position, sum, lane);
}

int epilogue_width(struct graph *g, const struct contraction *c, int width)
{
    while (width > 1 && !stores_whole_vectors(g, c, width))
        width /= 2;
    return width;
}

/* One copy for each register would take long to compile, and crowd the instruction cache. */
static bool has_long_epilogue(const struct epilogue *e)
{
    int operations = 0;
    for (int i = 0; i < e->c->stores.count; i++) {
        const struct expr_list parts =
            expr_parts(e->g, e->g->arena, &e->c->stores.items[i].element, 1);
        for (int j = 0; j < parts.count; j++) {
            const enum dtype type = parts.items[j]->type;
            operations += (type == TYPE_F32 || type == e->c->sum_type) && parts.items[j]->count > 0;
        }
    }
    return operations > SHORT_EPILOGUE;
}

void store_register_tile(const struct register_tile *t, struct graph *g,
                         const struct target *target, const struct contraction *c,
                         const struct tile_place *place)
{
    const struct epilogue e = {g, c, t, place};
    const int width = epilogue_width(g, c, t->width);
    /* A requantisation is worth computing in vectors even if their lanes are stored apart. */
    const bool scatters = width == 1 && dtype_is_byte(c->stores.items[0].target->type) &&
                          expr_divisible(g, c->extents[AXIS_N], t->width);
    if (width == t->width && !(target->runs_items_serially && has_long_epilogue(&e)))
        store_vectors(&e);
    else
        store_in_loops(&e, scatters ? t->width : width);
}

void prefetch_results(const struct register_tile *t, struct graph *g, const struct contraction *c,
                      const struct tile_place *place)
{
    const struct flat_store *store = &c->stores.items[0];
    if (epilogue_width(g, c, t->width) == 1)
        return;
    const int depth = kernel_depth(t->k);
    const int columns = t->vectors * t->width;
    expr i = kernel_loop(t->k, "i", expr_index(g, t->rows));
    expr line = kernel_unrolled_loop(t->k, "line", (columns - 1) / LINE_FLOATS + 1);
    const expr point[MAX_AXES] = {
        place->batch, expr_add(g, place->first_row, i),
        index_combine(g, place->panel, columns, expr_scale(g, line, LINE_FLOATS))};
    const struct expr_list parts = expr_parts(g, g->arena, &store->element, 1);
    const uint64_t both = var_bit(AXIS_M) | var_bit(AXIS_N);
    for (int j = 0; j < parts.count; j++) {
        expr load = parts.items[j];
        if (load->op == OP_LOAD && (load->vars & both) == both &&
            !(load_address(g, load)->has & (HAS_LOAD | HAS_CHECK | HAS_ACC)))
            emit_prefetch(t->k, load->source, expr_at(g, load_address(g, load), point, NULL));
    }
    kernel_updates(t->k, store->target);
    emit_prefetch(t->k, store->target, expr_at(g, store->address, point, NULL));
    kernel_close_to(t->k, depth);
}
