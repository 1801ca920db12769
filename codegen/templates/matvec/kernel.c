#include "codegen/templates/matvec/matvec.h"

#include "base/integers.h"
#include "codegen/source/shuffles.h"
#include "codegen/templates/matvec/digits.h"
#include "codegen/tile/slices.h"
#include "ir/address.h"

enum {
    MOST_UNITS = 8,
    LOADS_IN_FLIGHT = 8,
    CPU_UNROLLED = 8,
    LONGEST_BLOCK = 32,
    STEPS_IN_A_BYTE = 2,
    PREFETCHED_STEPS = 512, /* ahead */
    LINE_BYTES = 64,
    MOST_UNROLLED_FLOATS = 256,
    MOST_COMBINED_AT_ONCE = 8
};

/* A unit is a column, or a chunk of them where the weights lie along n. */
struct matvec {
    struct graph *g;
    struct kernel *k;
    const struct target *target;
    const struct contraction *c;
    const struct weight_layout *layout;
    const struct schedule *s;
    struct scaled_weights b;
    const char *sums; /* how the names of the variables that it adds to start */
    expr offsets;
    expr lane;
    expr batch;
    expr first_row;
    expr first_place;
    expr item; /* its digits are the slice's high part, the place and the slice's low part */
    expr slice;
    expr rows[FEW_ROWS];
    expr units[MOST_UNITS];
    int steps_written;
};

static int low_slices(const struct weight_layout *layout, const struct schedule *s)
{
    if (layout->axis == AXIS_N)
        return 1;
    return s->slices < LINE_SLICES ? s->slices : LINE_SLICES;
}

static int count_outputs(const struct weight_layout *layout, const struct schedule *s)
{
    return s->item_m * s->item_n * unit_columns(layout);
}

/* Between one output's parts and the next's. The padding spreads them over the banks. */
static int parts_stride(const struct target *target, const struct weight_layout *layout,
                        const struct schedule *s)
{
    const int group_size = s->tile_n * s->slices;
    return group_size +
           (group_size > 1 ? s->tile_n * low_slices(layout, s) % target->gpu->local_banks : 0);
}

bool matvec_fits(const struct problem *p, const struct schedule *s)
{
    const struct target *target = p->gen.target;
    if (s->item_m < 1 || s->item_m > FEW_ROWS || s->item_n < 1 || s->item_n > MOST_UNITS ||
        !is_power_of_two(s->tile_n) || !is_power_of_two(s->slices) ||
        (int64_t)s->tile_n * s->slices > target->group_size)
        return false;
    const int bytes =
        count_outputs(p->view, s) * parts_stride(target, p->view, s) * (int)sizeof(float);
    return s->tile_n * s->slices == 1 || bytes <= target->local_bytes;
}

static expr count_units(const struct matvec *m)
{
    return index_ceiling(m->g, m->c->extents[AXIS_N], unit_columns(m->layout));
}

/* Starts the kernel, and returns the work-group's number. */
static expr place_group(struct matvec *m)
{
    struct graph *g = m->g;
    const struct schedule *s = m->s;
    const expr *extents = m->c->extents;
    expr units = count_units(m);
    /* Rows come last, so that those that run together share their weights in the cache. */
    const struct shape grid = {3,
                               {extents[AXIS_BATCH],
                                index_ceiling(g, units, (int64_t)s->item_n * s->tile_n),
                                index_ceiling(g, extents[AXIS_M], s->item_m)}};
    expr group;
    if (s->tile_n * s->slices > 1)
        kernel_groups(m->k, shape_size(g, &grid), s->tile_n * s->slices, &group, &m->item);
    else
        group =
            kernel_independent_items(m->k, shape_size(g, &grid), m->target->efficient_group_size);
    const struct position p = shape_unflatten(g, &grid, group);
    m->batch = name_batch(m->k, g, m->c, p.at[0]);
    m->first_place = expr_scale(g, kernel_name(m->k, "tile_n", p.at[1], grid.dims[1]), s->tile_n);
    m->first_row = expr_scale(g, kernel_name(m->k, "tile_m", p.at[2], grid.dims[2]), s->item_m);
    return group;
}

static void place_work_item(struct matvec *m)
{
    struct graph *g = m->g;
    const struct schedule *s = m->s;
    const expr *extents = m->c->extents;
    expr units = count_units(m);
    const int low = low_slices(m->layout, s);
    expr high = index_digit(g, m->item, low * s->tile_n, s->slices / low);
    expr slice = index_combine(g, high, low, index_digit(g, m->item, 1, low));
    m->slice = kernel_name(m->k, "slice", slice, expr_index(g, s->slices));
    expr place = expr_add(g, m->first_place, index_digit(g, m->item, low, s->tile_n));
    for (int i = 0; i < s->item_m; i++)
        m->rows[i] = kernel_clamp(m->k, "m", expr_offset(g, m->first_row, i), extents[AXIS_M]);
    for (int i = 0; i < s->item_n; i++)
        m->units[i] =
            kernel_clamp(m->k, "n", expr_offset(g, expr_scale(g, place, s->item_n), i), units);
}

static int sums_per_unit(const struct matvec *m)
{
    return m->layout->axis == AXIS_N ? m->layout->chunk / m->layout->width : 1;
}

static const char *sum_name(const struct matvec *m, int row, int unit, int vector)
{
    return kernel_format(m->k, "%s%d_%d", m->sums, row,
                         unit * sums_per_unit(m) + vector % sums_per_unit(m));
}

static void declare_zero(const struct matvec *m, const char *name)
{
    kernel_line(m->k, "%s %s = 0.0f;", kernel_type(m->k, TYPE_F32, m->lane), name);
}

/* An expression of the weights' axes, at `offset` in the chunk that a unit reads at a step. */
static expr in_chunk(const struct matvec *m, expr e, int unit, expr step, expr offset)
{
    struct graph *g = m->g;
    expr point[FLAT_AXES] = {[AXIS_BATCH] = m->batch};
    point[AXIS_N] = expr_scale(g, m->units[unit], unit_columns(m->layout));
    point[AXIS_K] = expr_scale(g, step, step_depth(m->layout));
    point[m->layout->axis] = expr_add(g, point[m->layout->axis], offset);
    return expr_substitute(g, e, point, FLAT_AXES);
}

static const char *words_name(const struct matvec *m, int number, int unit)
{
    return kernel_format(m->k, "words%d_%d", m->steps_written + number, unit);
}

static const char *part_name(const struct matvec *m, int number, int row, int unit)
{
    return kernel_format(m->k, "part%d_%d_%d", m->steps_written + number, row, unit);
}

static void add_vector(struct matvec *m, expr step, int number, int unit, int vector)
{
    struct graph *g = m->g;
    expr offset = expr_offset(g, m->lane, (int64_t)vector * m->layout->width);
    expr weights = m->b.unscaled;
    if (m->layout->field.value)
        weights = unpack_fields(m->k, g, m->layout, weights, m->offsets,
                                words_name(m, number, unit), vector);
    weights = in_chunk(m, weights, unit, step, offset);
    expr depth = in_chunk(m, expr_var(g, AXIS_K, m->c->extents[AXIS_K]), unit, step, offset);
    for (int row = 0; row < m->s->item_m; row++) {
        const struct accumulator product = {
            OP_ADD, operand_at(g, &m->c->a, m->batch, m->rows[row], depth), weights};
        const char *sum =
            m->b.scale ? part_name(m, number, row, unit) : sum_name(m, row, unit, vector);
        emit_accumulate(m->k, sum, &product, m->lane);
    }
}

static void add_chunk(struct matvec *m, expr step, int number, int unit)
{
    const int scaled_rows = m->b.scale ? m->s->item_m : 0;
    for (int row = 0; row < scaled_rows; row++)
        declare_zero(m, part_name(m, number, row, unit));
    for (int vector = 0; vector < m->layout->chunk / m->layout->width; vector++)
        add_vector(m, step, number, unit, vector);
    for (int row = 0; row < scaled_rows; row++) {
        const struct accumulator scaled = {
            OP_ADD, kernel_register(m->k, part_name(m, number, row, unit), TYPE_F32, m->lane),
            in_chunk(m, m->b.scale, unit, step, expr_index(m->g, 0))};
        emit_accumulate(m->k, sum_name(m, row, unit, 0), &scaled, m->lane);
    }
}

/* Adds `count` of this slice's steps, from `first`. */
static void add_steps(struct matvec *m, expr first, int count)
{
    struct graph *g = m->g;
    const struct field *field = &m->layout->field;
    const int units = m->s->item_n;
    for (int i = 0; i < count * units && field->value; i++) {
        expr step = expr_offset(g, first, (int64_t)(i / units) * m->s->slices);
        declare_words(m->k, m->layout, words_name(m, i / units, i % units),
                      in_chunk(m, load_address(g, field->load), i % units, step, expr_index(g, 0)));
    }
    for (int i = 0; i < count * units; i++)
        add_chunk(m, expr_offset(g, first, (int64_t)(i / units) * m->s->slices), i / units,
                  i % units);
    m->steps_written += count;
}

static int count_unrolled(const struct matvec *m, int64_t rounds)
{
    const struct schedule *s = m->s;
    if (m->target->runs_items_serially) {
        /* Steps that share a byte, a scale or a zero point then load it once. */
        const bool shares = m->layout->axis == AXIS_N && !expr_as_load(m->c->b.element);
        return shares && rounds >= CPU_UNROLLED ? CPU_UNROLLED : 1;
    }
    int count = LOADS_IN_FLIGHT / s->item_n;
    while (count > 1 && (rounds < count ||
                         count * s->item_m * s->item_n * m->layout->chunk > MOST_UNROLLED_FLOATS))
        count /= 2;
    return count;
}

static void walk_depth(struct matvec *m)
{
    struct graph *g = m->g;
    const int depth = kernel_depth(m->k);
    const int64_t slices = m->s->slices;
    const int64_t steps = m->c->extents[AXIS_K]->max / step_depth(m->layout);
    const int64_t rounds = steps / slices;
    const int unrolled = count_unrolled(m, rounds);
    if (rounds > 0) {
        expr set = kernel_loop(m->k, "k", expr_index(g, rounds / unrolled));
        add_steps(m, index_combine(g, set, unrolled * slices, m->slice), unrolled);
        kernel_close_to(m->k, depth);
    }
    const int left = (int)(rounds % unrolled);
    add_steps(m, expr_offset(g, m->slice, (rounds - left) * slices), left);
    if (steps % slices == 0)
        return;
    expr last = expr_offset(g, m->slice, rounds * slices);
    add_steps(m, kernel_guard(m->k, "k", last, expr_index(g, steps)), 1);
    kernel_close_to(m->k, depth);
}

static void declare_sums(const struct matvec *m)
{
    for (int i = 0; i < m->s->item_m * m->s->item_n; i++) {
        for (int vector = 0; vector < sums_per_unit(m); vector++)
            declare_zero(m, sum_name(m, i / m->s->item_n, i % m->s->item_n, vector));
    }
}

/* The steps that share a scale, for a work-item that takes them all in turn; else 0. */
static int find_block(const struct matvec *m)
{
    if (!m->target->runs_items_serially || m->layout->axis != AXIS_N || m->s->slices > 1)
        return 0;
    for (int block = LONGEST_BLOCK; block >= CPU_UNROLLED; block /= 2) {
        if (split_off_scale(m->g, m->c, block).scale)
            return block;
    }
    return 0;
}

static bool is_in_lines(struct graph *g, const struct expr_list *lines, expr load, expr address)
{
    for (int i = lines->count - 1; i >= 0; i--) {
        expr gap = expr_sub(g, address, lines->items[i]);
        if (gap->min >= 0 && gap->max < LINE_BYTES / (int64_t)dtype_size(load->type))
            return true;
    }
    return false;
}

static void prefetch_load(const struct matvec *m, expr load, expr place, expr first, int length)
{
    struct graph *g = m->g;
    const int steps = is_same_in_runs(g, m->c, load, length) ? 1 : length;
    struct expr_list lines = {0};
    for (int i = 0; i < m->s->item_n * steps; i++) {
        expr unit = index_combine(g, place, m->s->item_n, expr_index(g, i / steps));
        const expr point[FLAT_AXES] = {[AXIS_BATCH] = m->batch,
                                       [AXIS_N] = expr_scale(g, unit, unit_columns(m->layout)),
                                       [AXIS_K] = expr_offset(g, first, i % steps)};
        expr address = expr_substitute(g, load_address(g, load), point, FLAT_AXES);
        if (is_in_lines(g, &lines, load, address))
            continue;
        list_push(g->arena, &lines, address);
        emit_prefetch(m->k, load->source, address);
    }
}

/* The weights and scales of a later block. After the last come the first of the next work-item,
 * which the same core usually runs. */
static void prefetch_block(const struct matvec *m, expr number, int length)
{
    struct graph *g = m->g;
    const int64_t blocks = m->c->extents[AXIS_K]->max / length;
    expr later = expr_offset(g, number, smaller(PREFETCHED_STEPS / length, blocks));
    expr place = expr_add(g, m->first_place, index_quotient(g, later, blocks));
    expr first = expr_scale(g, index_digit(g, later, 1, blocks), length);
    const struct expr_list parts = expr_parts(g, g->arena, &m->c->b.element, 1);
    for (int i = 0; i < parts.count; i++) {
        expr load = parts.items[i];
        if (load->op == OP_LOAD && (load->vars & var_bit(AXIS_K)) &&
            !(load_address(g, load)->has & HAS_LOAD))
            prefetch_load(m, load, place, first, length);
    }
}

/* Several rows share the unpacking to floats, which then costs less than digits would. */
static bool suits_digits(const struct matvec *m, int block)
{
    return block == DIGITS_BLOCK && m->s->item_m == 1 && m->s->item_n % DIGITS_VECTORS == 0 &&
           m->layout->chunk == DIGITS_WIDTH && m->layout->width == DIGITS_WIDTH;
}

static void multiply_digits(const struct matvec *m, const struct nibbles *weights, expr first,
                            int unit)
{
    struct graph *g = m->g;
    struct kernel *k = m->k;
    const char *zeros[DIGITS_VECTORS];
    for (int i = 0; i < DIGITS_VECTORS; i++)
        zeros[i] = emit_vector(k, in_chunk(m, weights->zero, unit + i, first, m->lane), m->lane);
    const char *runs[2];
    for (int i = 0; i < COUNT_OF(runs); i++) {
        /* A unit that was clamped may lie in the middle of a run. */
        expr run = index_quotient(g, m->units[unit + 2 * i], DIGITS_RUN / DIGITS_WIDTH);
        const expr point[FLAT_AXES] = {
            [AXIS_BATCH] = m->batch, [AXIS_N] = expr_scale(g, run, DIGITS_RUN), [AXIS_K] = first};
        runs[i] = emit_pointer(k, expr_substitute(g, weights->field.load, point, FLAT_AXES));
    }
    kernel_line(k, "float8 four%d[] = {%s, %s, %s, %s};", unit, zeros[0], zeros[1], zeros[2],
                zeros[3]);
    kernel_line(k, "multiply_block(four%d, &digits, %s, %s, %d, %u);", unit, runs[0], runs[1],
                (int)weights->stride, field_sign_bit(&weights->field));
    for (int i = 0; i < DIGITS_VECTORS; i++)
        kernel_line(k, "%s = four%d[%d];", sum_name(m, 0, unit + i, 0), unit, i);
}

/* Sets the sums of a block by digits.h, and opens the branch for one that must keep to floats. */
static void try_digits(const struct matvec *m, const struct nibbles *weights, expr first)
{
    struct graph *g = m->g;
    struct kernel *k = m->k;
    const int depth = kernel_depth(k);
    const char *row[DIGITS_BLOCK / DIGITS_WIDTH];
    for (int i = 0; i < COUNT_OF(row); i++) {
        expr step = expr_add(g, first, expr_offset(g, m->lane, (int64_t)i * DIGITS_WIDTH));
        row[i] = emit_vector(k, operand_at(g, &m->c->a, m->batch, m->rows[0], step), m->lane);
    }
    define_digits(k);
    kernel_line(k, "const float8 row[] = {%s, %s, %s, %s};", row[0], row[1], row[2], row[3]);
    kernel_line(k, "block_digits digits;");
    kernel_line(k, "const bool is_split = split_block(&digits, row);");
    kernel_open(k, "if (is_split)");
    for (int unit = 0; unit < m->s->item_n; unit += DIGITS_VECTORS)
        multiply_digits(m, weights, first, unit);
    kernel_close_to(k, depth);
    kernel_open(k, "if (!is_split)");
}

/* Scales the sum of each block, instead of each weight. */
static void walk_blocks(const struct matvec *m, int block)
{
    struct graph *g = m->g;
    const int depth = kernel_depth(m->k);
    const struct scaled_weights b = split_off_scale(g, m->c, block);
    struct matvec unscaled = *m;
    unscaled.b.unscaled = b.unscaled;
    unscaled.sums = "unscaled";
    expr number = kernel_loop(m->k, "block", index_quotient(g, m->c->extents[AXIS_K], block));
    expr first = expr_scale(g, number, block);
    if (m->target->cache_bytes > 0)
        prefetch_block(m, number, block);
    declare_sums(&unscaled);
    const int inside = kernel_depth(m->k);
    struct nibbles nibbles;
    if (suits_digits(m, block) && find_nibbles(g, m->c, b.unscaled, &nibbles))
        try_digits(&unscaled, &nibbles, first);
    /* Unrolling further makes compilers unpack too far ahead, and run out of registers. */
    expr set = kernel_short_loop(m->k, "k", block / STEPS_IN_A_BYTE, false);
    expr step = index_combine(g, set, STEPS_IN_A_BYTE, first);
    add_steps(&unscaled, step, STEPS_IN_A_BYTE);
    kernel_close_to(m->k, inside);
    for (int i = 0; i < m->s->item_m * m->s->item_n * sums_per_unit(m); i++) {
        const int vector = i % sums_per_unit(m);
        const int unit = i / sums_per_unit(m) % m->s->item_n;
        const int row = i / sums_per_unit(m) / m->s->item_n;
        expr offset = expr_offset(g, m->lane, (int64_t)vector * m->layout->width);
        const struct accumulator scaled = {
            OP_ADD,
            kernel_register(m->k, sum_name(&unscaled, row, unit, vector), TYPE_F32, m->lane),
            in_chunk(m, b.scale, unit, first, offset)};
        emit_accumulate(m->k, sum_name(m, row, unit, vector), &scaled, m->lane);
    }
    kernel_close_to(m->k, depth);
}

/* Each output has a partial sum for every work-item, in the order of their numbers. */
static struct partials slice_sums(const struct matvec *m, int slices)
{
    const int low = low_slices(m->layout, m->s);
    struct partials sums = partial_sums(m->k, m->g, "parts", 1, slices, m->s->tile_n * low);
    sums.adjacent = low;
    return sums;
}

static expr part_index(const struct matvec *m, expr output, expr item)
{
    return index_combine(m->g, output, parts_stride(m->target, m->layout, m->s), item);
}

/* How many neighbouring slices shuffles should add up, which saves the fold and its barrier. 1 if
 * there is nothing to save. */
static int shuffled_slices(const struct matvec *m)
{
    const int low = low_slices(m->layout, m->s);
    const int at_once = 2 * MOST_COMBINED_AT_ONCE;
    return m->target->may_shuffle && m->s->slices > at_once && m->s->slices <= low * at_once ? low
                                                                                             : 1;
}

static void publish_sums(const struct matvec *m)
{
    const int columns = unit_columns(m->layout);
    const int width = m->layout->width;
    for (int i = 0; i < count_outputs(m->layout, m->s); i++) {
        const int unit = i / columns;
        const char *sum =
            sum_name(m, unit / m->s->item_n, unit % m->s->item_n, i % columns / width);
        if (m->layout->axis == AXIS_K)
            sum = sum_of_lanes(m->k, sum, width);
        else if (width > 1)
            sum = kernel_format(m->k, "%s.s%x", sum, (unsigned)(i % width));
        if (shuffled_slices(m) > 1)
            sum = emit_team_sum(m->k, sum, shuffled_slices(m));
        kernel_line(m->k, "parts[%s] = %s;",
                    emit_scalar(m->k, part_index(m, expr_index(m->g, i), m->item)), sum);
    }
}

/* Opens a loop in which the work-group shares `count` jobs. */
static expr share_jobs(const struct matvec *m, int count)
{
    expr limit = expr_index(m->g, count);
    const int group_size = m->s->tile_n * m->s->slices;
    return kernel_strided_loop(m->k, "job", m->item, limit, group_size);
}

/* Many slices are first folded to a few, by many work-items. Returns how many are left. */
static int fold_many_slices(const struct matvec *m)
{
    struct graph *g = m->g;
    const struct partials sums = slice_sums(m, m->s->slices);
    const int outputs = count_outputs(m->layout, m->s);
    if (sums.slices <= 2 * MOST_COMBINED_AT_ONCE)
        return sums.slices;
    int kept = sums.adjacent;
    while (2 * kept <= MOST_COMBINED_AT_ONCE && 2 * kept * outputs <= sums.slices)
        kept *= 2;
    const int items = kept * m->s->tile_n;
    const int outside = kernel_depth(m->k);
    if (shuffled_slices(m) > 1)
        kernel_if_lanes_cover(m->k, shuffled_slices(m), false);
    const int depth = kernel_depth(m->k);
    expr job = share_jobs(m, outputs * items);
    kernel_line(m->k, "float total;");
    fold_slices(&sums, part_index(m, index_quotient(g, job, items), index_digit(g, job, 1, items)),
                kept, "total");
    kernel_close_to(m->k, depth);
    kernel_barrier(m->k);
    kernel_close_to(m->k, outside);
    return kept;
}

/* Sets `total` to an output's sum, of which the fold, if it ran, has left so many slices. */
static void merge_output(const struct matvec *m, expr output, expr place, int slices)
{
    const int depth = kernel_depth(m->k);
    const struct partials folded = slice_sums(m, slices);
    const int team = shuffled_slices(m);
    expr first = part_index(m, output, expr_scale(m->g, place, folded.adjacent));
    kernel_line(m->k, "float total;");
    if (team > 1) {
        const struct partials teams =
            partial_sums(m->k, m->g, "parts", 1, m->s->slices / team, folded.stride);
        kernel_if_lanes_cover(m->k, team, true);
        merge_slices(&teams, first, "total");
        kernel_close_to(m->k, depth);
        kernel_if_lanes_cover(m->k, team, false);
    }
    merge_slices(&folded, first, "total");
    kernel_close_to(m->k, depth);
}

static void store_outputs(const struct matvec *m, int slices)
{
    struct graph *g = m->g;
    const int places = m->s->tile_n;
    const int outputs = count_outputs(m->layout, m->s);
    const int columns = outputs / m->s->item_m;
    expr job = share_jobs(m, outputs * places);
    expr place = index_digit(g, job, 1, places);
    expr output = index_digit(g, job, places, outputs);
    merge_output(m, output, place, slices);
    expr row = expr_add(g, m->first_row, index_digit(g, output, columns, m->s->item_m));
    expr column = index_combine(g, expr_add(g, m->first_place, place), columns,
                                index_digit(g, output, 1, columns));
    expr position[] = {m->batch, kernel_guard(m->k, "m", row, m->c->extents[AXIS_M]), NULL};
    position[AXIS_N] = kernel_guard(m->k, "n", column, m->c->extents[AXIS_N]);
    emit_epilogue(m->k, g, m->c, position, "total", kernel_lane(m->k, 1));
}

static struct matvec begin(struct kernel *k, const struct problem *p, const struct schedule *s)
{
    struct matvec m = {p->gen.g, k, p->gen.target, p->contraction, p->view, .s = s};
    m.b = split_off_scale(m.g, m.c, m.layout->chunk > m.layout->width ? step_depth(m.layout) : 1);
    m.sums = "sum";
    m.lane = kernel_lane(k, m.layout->width);
    m.item = m.batch = m.first_place = expr_index(m.g, 0);
    return m;
}

static int count_parts(const struct matvec *m)
{
    return count_outputs(m->layout, m->s) * parts_stride(m->target, m->layout, m->s);
}

static void write_product(struct matvec *m)
{
    const struct schedule *s = m->s;
    place_work_item(m);
    if (m->layout->field.value)
        m->offsets = field_offsets(m->k, m->g, m->layout);
    declare_sums(m);
    const int block = find_block(m);
    if (block)
        walk_blocks(m, block);
    else
        walk_depth(m);
    publish_sums(m);
    if (s->tile_n * s->slices > 1)
        kernel_barrier(m->k);
    store_outputs(m, fold_many_slices(m));
}

struct launch *write_matvec(const struct problem *p, const struct schedule *s)
{
    struct kernel *k = begin_launch(p, "matvec");
    struct matvec m = begin(k, p, s);
    place_group(&m);
    if (s->tile_n * s->slices > 1)
        kernel_local_array(k, TYPE_F32, 1, "parts", count_parts(&m));
    else
        kernel_line(k, "float parts[%d];", count_parts(&m));
    write_product(&m);
    return kernel_finish(k);
}

struct launch *write_matvecs(const struct variant pair[2])
{
    struct graph *g = pair->problem->gen.g;
    struct kernel *k = begin_launch(pair->problem, "matvecs");
    struct matvec first = begin(k, pair[0].problem, &pair[0].schedule);
    struct matvec second = begin(k, pair[1].problem, &pair[1].schedule);
    struct contraction inner = *first.c;
    struct contraction outer = *second.c;
    first.c = &inner;
    second.c = &outer;
    expr group = place_group(&second);
    first.item = second.item;
    first.first_row = second.first_row;
    const int parts[] = {count_parts(&first), count_parts(&second)};
    kernel_local_array(k, TYPE_F32, 1, "parts", parts[parts[1] > parts[0]]);

    /* Each group has a copy of its own of the first product's row. */
    struct flat_store store = inner.stores.items[0];
    const struct schedule *s = second.s;
    expr tiles = index_ceiling(g, count_units(&second), (int64_t)s->item_n * s->tile_n);
    const struct shape shape = {2, {expr_scale(g, tiles, FEW_ROWS), inner.extents[AXIS_N]}};
    struct value *rows = graph_add_value(g, store.target->type, &shape);
    rows->overflow = store.target->overflow;
    kernel_updates(k, rows);
    store.target = rows;
    store.address = shape_flatten(g, &shape, (expr[]){group, expr_var(g, AXIS_N, shape.dims[1])});
    inner.stores.items = &store;
    expr load = expr_load(g, rows, (expr[]){group, expr_var(g, AXIS_K, shape.dims[1])});
    outer.a.element = expr_cast(g, TYPE_F32, load);

    kernel_open(k, "%s", "");
    write_product(&first);
    kernel_close_to(k, 0);
    kernel_line(k, "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);");
    write_product(&second);
    return kernel_finish(k);
}
