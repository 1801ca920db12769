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

static expr count_columns(const struct epilogue *e)
{
    return expr_scale(e->g, e->c->extents[AXIS_N], e->place->groups > 1 ? e->place->groups : 1);
}

static void store_part(const struct epilogue *e, expr row, expr part, int width, const char *sums)
{
    struct graph *g = e->g;
    expr lane = kernel_lane(e->sums->k, width);
    expr column = index_combine(g, part, width, lane);
    expr position[] = {e->place->batch, row, column};
    if (e->place->groups > 1) {
        position[AXIS_BATCH] =
            expr_add(g, e->place->batch, expr_floor_div(g, column, e->c->extents[AXIS_N]));
        position[AXIS_N] = expr_floor_mod(g, column, e->c->extents[AXIS_N]);
    }
    emit_epilogue(e->sums->k, g, e->c, position, sums, lane);
}

static void store_vectors(const struct epilogue *e)
{
    struct graph *g = e->g;
    struct kernel *k = e->sums->k;
    expr i;
    expr j;
    const char *sums = kernel_format(k, "acc%s", open_register_loops(e->sums, &i, &j));
    expr vector_count = index_quotient(g, count_columns(e), e->sums->width);
    expr row = kernel_guard(k, "m", expr_add(g, e->place->first_row, i), e->c->extents[AXIS_M]);
    expr vector =
        kernel_guard(k, "n", index_combine(g, e->place->panel, e->sums->vectors, j), vector_count);
    store_part(e, row, vector, e->sums->width, sums);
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

/* Declares `sums`, which holds the sums in memory, as vectors of `width`. */
static void spill_sums(const struct epilogue *e, int width)
{
    struct kernel *k = e->sums->k;
    const struct register_tile *t = e->sums;
    const enum dtype type = e->c->sum_type;
    const int depth = kernel_depth(k);
    expr i;
    expr j;
    kernel_line(k, "union { %s vectors[%d][%d]; %s parts[%d][%d]; } sums;",
                kernel_type(k, type, kernel_lane(k, t->width)), t->rows, t->vectors,
                kernel_type(k, type, kernel_lane(k, width)), t->rows,
                t->vectors * t->width / width);
    const char *subscript = open_register_loops(t, &i, &j);
    kernel_line(k, "sums.vectors%s = acc%s;", subscript, subscript);
    kernel_close_to(k, depth);
}

/* Through memory, so that one copy of the epilogue serves the whole tile. It stores the spilled
 * `array`'s vectors of `width`, from the column `first` on. */
static void store_in_loops(const struct epilogue *e, const char *array, int width, expr first)
{
    struct graph *g = e->g;
    struct kernel *k = e->sums->k;
    const struct register_tile *t = e->sums;
    const int parts = t->vectors * t->width / width;
    expr all_parts = index_quotient(g, count_columns(e), width);
    expr first_part = expr_scale(g, e->place->panel, parts);
    expr skipped =
        expr_max(g, expr_sub(g, index_quotient(g, first, width), first_part), expr_index(g, 0));
    expr rows_left = expr_sub(g, e->c->extents[AXIS_M], e->place->first_row);
    expr parts_left = expr_min(g, expr_sub(g, all_parts, first_part), expr_index(g, parts));
    const bool rows_are_inner = !expr_is(first, 0) || (width == 1 && results_run_along_rows(e));
    expr i = rows_are_inner ? NULL : loop_up_to(e, "i", rows_left, t->rows);
    expr j = kernel_strided_loop(k, "j", skipped, parts_left, 1);
    if (rows_are_inner)
        i = loop_up_to(e, "i", rows_left, t->rows);
    expr row = kernel_name(k, "m", expr_add(g, e->place->first_row, i), e->c->extents[AXIS_M]);
    expr part = kernel_name(k, "n", expr_add(g, first_part, j), all_parts);
    store_part(e, row, part, width,
               kernel_format(k, "%s[%s][%s]", array, emit_scalar(k, i), emit_scalar(k, j)));
}

int epilogue_width(struct graph *g, const struct contraction *c, int width)
{
    while (width > 1 && !stores_whole_vectors(g, c, width))
        width /= 2;
    return width;
}

bool has_ragged_vectors(struct graph *g, const struct target *target, const struct contraction *c,
                        int width)
{
    const struct flat_store *store = &c->stores.items[0];
    expr column = expr_var(g, AXIS_N, c->extents[AXIS_N]);
    return target->has_unaligned_vectors && store->target->type == TYPE_F32 &&
           typical_size(g, c->extents[AXIS_N]) >= width &&
           2 * epilogue_width(g, c, width) < width &&
           is_contiguous_vector(g, store->address, column);
}

static void store_ragged_vectors(const struct epilogue *e)
{
    struct graph *g = e->g;
    expr columns = e->c->extents[AXIS_N];
    const int whole = e->sums->width;
    int narrow = whole;
    while (!expr_divisible(g, columns, narrow))
        narrow /= 2;
    spill_sums(e, narrow);
    const int depth = kernel_depth(e->sums->k);
    store_in_loops(e, "sums.vectors", whole, expr_index(g, 0));
    kernel_close_to(e->sums->k, depth);
    if (narrow < whole)
        store_in_loops(e, "sums.parts", narrow,
                       expr_scale(g, index_quotient(g, columns, whole), whole));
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
    const int width = place->groups > 1 ? t->width : epilogue_width(g, c, t->width);
    /* A requantisation is worth computing in vectors even if their lanes are stored apart. */
    const bool scatters = width == 1 && dtype_is_byte(c->stores.items[0].target->type) &&
                          expr_divisible(g, c->extents[AXIS_N], t->width);
    if (width == t->width && !(target->runs_items_serially && has_long_epilogue(&e))) {
        store_vectors(&e);
    } else if (has_ragged_vectors(g, target, c, t->width)) {
        store_ragged_vectors(&e);
    } else {
        spill_sums(&e, scatters ? t->width : width);
        store_in_loops(&e, "sums.parts", scatters ? t->width : width, expr_index(g, 0));
    }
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
