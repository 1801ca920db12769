#include "codegen/templates/matvec/stream.h"

#include "base/integers.h"
#include "codegen/tile/early_load.h"
#include "codegen/tile/slices.h"
#include "ir/address.h"

enum {
    MOST_FACTORS = 3,
    MOST_VECTORS = 8 /* in a chunk */
};

/* The sizes that follow from a schedule. */
struct geometry {
    int group_size;
    int64_t steps;     /* chunks in a column */
    int64_t slabs;     /* of `slices` steps */
    int vectors;       /* in a chunk */
    int team_columns;  /* in all passes */
    int team_outputs;  /* those, for all rows */
    int adders;        /* the work-items that share the addition of an output's parts */
    int parts_stride;  /* between one output's parts and the next's */
    int local_vectors; /* which hold a slab of the rows, and then the parts */
};

/* What a column's next pass will need. */
struct column {
    const char *words;
    struct early_load factors[MOST_FACTORS];
};

struct stream {
    struct graph *g;
    struct kernel *k;
    const struct contraction *c;
    const struct weight_layout *layout;
    const struct schedule *s;
    const struct prologue *prologue;
    bool may_shuffle;
    struct geometry sizes;
    struct scaled_weights b;
    expr factors[MOST_FACTORS]; /* loads that a whole chunk shares: scales and zero points */
    int factor_count;
    struct column columns[MOST_STREAMED_COLUMNS];
    expr rows[FEW_ROWS][MOST_VECTORS]; /* the registers that hold a chunk of each */
    expr offsets;
    expr lane;
    expr item;
    expr slice;
    expr team;
    expr batch;
    expr tile;
    expr first_row;
};

/* The padding of the parts spreads them over the banks. */
static struct geometry measure(const struct problem *p, const struct schedule *s)
{
    const struct weight_layout *layout = p->view;
    struct geometry z = {s->tile_n * s->slices,
                         .steps = p->contraction->extents[AXIS_K]->max / layout->chunk};
    z.slabs = divide_up(z.steps, s->slices);
    z.vectors = layout->chunk / layout->width;
    z.team_columns = s->stages * s->item_n;
    z.team_outputs = z.team_columns * s->item_m;
    z.adders = SLICE_MULTIPLE;
    while (z.adders * z.team_outputs > s->slices)
        z.adders /= 2;
    z.parts_stride = z.group_size + z.adders;
    z.local_vectors =
        (int)larger((int64_t)s->item_m * s->slices * z.vectors,
                    divide_up((int64_t)z.team_outputs * z.parts_stride, layout->width));
    return z;
}

bool stream_fits(const struct problem *p, const struct schedule *s)
{
    const struct target *target = p->gen.target;
    const struct weight_layout *layout = p->view;
    if (!suits_stream(target, p->contraction, layout) || s->item_m < 1 || s->item_m > FEW_ROWS ||
        s->item_n < 1 || s->item_n > MOST_STREAMED_COLUMNS || s->tile_n < 1 || s->slices < 1 ||
        s->slices % SLICE_MULTIPLE != 0 || (int64_t)s->tile_n * s->slices > target->group_size ||
        (int64_t)s->stages * s->item_n * s->item_m > s->slices)
        return false;
    return measure(p, s).local_vectors * layout->width * (int)sizeof(float) <= target->local_bytes;
}

/* Rows come last in the grid, so that the groups that run together share their weights. */
static void place(struct stream *m)
{
    struct graph *g = m->g;
    const struct schedule *s = m->s;
    const expr *extents = m->c->extents;
    const struct shape grid = {
        3,
        {extents[AXIS_BATCH],
         index_ceiling(g, extents[AXIS_N], (int64_t)m->sizes.team_columns * s->tile_n),
         index_ceiling(g, extents[AXIS_M], s->item_m)}};
    expr group;
    kernel_groups(m->k, shape_size(g, &grid), m->sizes.group_size, &group, &m->item);
    const struct position p = shape_unflatten(g, &grid, group);
    m->batch = name_batch(m->k, g, m->c, p.at[0]);
    m->tile = kernel_name(m->k, "tile_n", p.at[1], grid.dims[1]);
    m->first_row = expr_scale(g, kernel_name(m->k, "tile_m", p.at[2], grid.dims[2]), s->item_m);
    m->slice =
        kernel_name(m->k, "slice", index_digit(g, m->item, 1, s->slices), expr_index(g, s->slices));
    m->team = index_combine(g, m->tile, s->tile_n, index_quotient(g, m->item, s->slices));
}

static void find_factors(struct stream *m)
{
    const struct expr_list parts = expr_parts(m->g, m->g->arena, &m->c->b.element, 1);
    m->factor_count = 0;
    for (int i = 0; i < parts.count && m->factor_count < MOST_FACTORS; i++) {
        expr load = expr_as_load(parts.items[i]);
        if (load && parts.items[i]->type != TYPE_F16 && (load->vars & var_bit(AXIS_N)) &&
            is_same_in_runs(m->g, m->c, load, m->layout->chunk))
            m->factors[m->factor_count++] = parts.items[i];
    }
}

static void declare_columns(struct stream *m, int product)
{
    struct kernel *k = m->k;
    for (int j = 0; j < m->s->item_n; j++) {
        struct column *column = &m->columns[j];
        column->words = kernel_format(k, "next_words%d_%d", product, j);
        kernel_line(k, "%s %s;", words_type(k, m->layout), column->words);
        for (int i = 0; i < m->factor_count; i++)
            column->factors[i] =
                declare_early_load(k, kernel_format(k, "factor%d_%d_%d", product, i, j),
                                   m->factors[i], kernel_lane(k, 1));
    }
}

/* The last column and the last chunk stand in for those past the end. */
static void place_chunk(const struct stream *m, expr slab, expr pass, int number, expr *point)
{
    struct graph *g = m->g;
    const int count = m->s->item_n;
    expr columns = m->c->extents[AXIS_N];
    expr block = index_combine(g, m->team, m->s->stages, pass);
    const bool is_whole = expr_divisible(g, columns, count);
    if (is_whole)
        block = expr_min(g, block, expr_offset(g, index_quotient(g, columns, count), -1));
    expr column = index_combine(g, block, count, expr_index(g, number));
    expr step = expr_min(g, index_combine(g, slab, m->s->slices, m->slice),
                         expr_index(g, m->sizes.steps - 1));
    point[AXIS_BATCH] = m->batch;
    point[AXIS_N] = is_whole ? column : expr_min(g, column, expr_offset(g, columns, -1));
    point[AXIS_K] = expr_scale(g, step, m->layout->chunk);
}

/* `turn` counts the passes of all slabs. */
static void fetch_pass(const struct stream *m, expr turn)
{
    struct graph *g = m->g;
    const int passes = m->s->stages;
    for (int j = 0; j < m->s->item_n; j++) {
        expr point[MAX_AXES] = {0};
        place_chunk(m, index_quotient(g, turn, passes), index_digit(g, turn, 1, passes), j, point);
        expr first = expr_at(g, load_address(g, m->layout->field.load), point, NULL);
        kernel_line(m->k, "%s = %s;", m->columns[j].words, emit_words(m->k, m->layout, first));
        for (int i = 0; i < m->factor_count; i++)
            load_early(&m->columns[j].factors[i], expr_at(g, m->factors[i], point, NULL));
    }
}

/* Chunks are rotated by different amounts, so that neighbours read theirs from different banks. */
static const char *staged_vector(const struct stream *m, int row, expr slice, expr vector)
{
    struct graph *g = m->g;
    const int count = m->sizes.vectors;
    expr chunk = expr_offset(g, slice, (int64_t)row * m->s->slices);
    expr turned = expr_add(g, vector, index_quotient(g, slice, MOST_VECTORS / count));
    expr place = index_combine(g, chunk, count, index_digit(g, turned, 1, count));
    return kernel_format(m->k, "staged[%s]", emit_scalar(m->k, place));
}

/* The rows pass through local memory, so that neighbours read neighbouring vectors of them. */
static void stage_vector(const struct stream *m, expr element, expr slab, int row, int first)
{
    struct graph *g = m->g;
    const struct geometry *z = &m->sizes;
    const int depth = kernel_depth(m->k);
    const int count = m->s->slices * z->vectors;
    expr point[MAX_AXES] = {m->batch};
    point[AXIS_M] =
        kernel_clamp(m->k, "m", expr_offset(g, m->first_row, row), m->c->extents[AXIS_M]);
    expr at = kernel_guard(m->k, "at", expr_offset(g, m->item, first), expr_index(g, count));
    expr vector = kernel_clamp(m->k, "k", index_combine(g, slab, count, at),
                               expr_index(g, z->steps * z->vectors));
    point[AXIS_K] = index_combine(g, vector, m->layout->width, m->lane);
    element = expr_at(g, element, point, NULL);
    const char *floats = m->prologue ? emit_normalised(m->k, m->prologue, element, m->lane)
                                     : emit_vector(m->k, element, m->lane);
    kernel_line(
        m->k, "%s = %s;",
        staged_vector(m, row, index_quotient(g, at, z->vectors), index_digit(g, at, 1, z->vectors)),
        floats);
    kernel_close_to(m->k, depth);
}

static void load_rows(struct stream *m, expr element, expr slab)
{
    struct kernel *k = m->k;
    for (int row = 0; row < m->s->item_m; row++) {
        for (int first = 0; first < m->s->slices * m->sizes.vectors; first += m->sizes.group_size)
            stage_vector(m, element, slab, row, first);
    }
    kernel_barrier(k);
    for (int i = 0; i < m->s->item_m * m->sizes.vectors; i++) {
        const int row = i / m->sizes.vectors;
        const int vector = i % m->sizes.vectors;
        const char *name = kernel_format(k, "row%d_%d", row, vector);
        kernel_line(k, "const %s %s = %s;", kernel_type(k, TYPE_F32, m->lane), name,
                    staged_vector(m, row, m->slice, expr_index(m->g, vector)));
        m->rows[row][vector] = kernel_register(k, name, TYPE_F32, m->lane);
    }
    kernel_barrier(k);
}

/* Frees the column's registers for the next pass, and gives its weights in terms of their copies.
 */
static struct scaled_weights take_column(const struct stream *m, int number)
{
    const struct column *column = &m->columns[number];
    struct scaled_weights b = m->b;
    kernel_line(m->k, "const %s words%d = %s;", words_type(m->k, m->layout), number, column->words);
    for (int i = 0; i < m->factor_count; i++) {
        expr held = take_early_load(&column->factors[i]);
        b.unscaled = expr_replace(m->g, b.unscaled, m->factors[i], held);
        b.scale = b.scale ? expr_replace(m->g, b.scale, m->factors[i], held) : NULL;
    }
    return b;
}

static void multiply_chunk(const struct stream *m, struct scaled_weights b, expr slab, expr pass,
                           int number)
{
    struct graph *g = m->g;
    struct kernel *k = m->k;
    const int rows = m->s->item_m;
    expr point[MAX_AXES] = {0};
    place_chunk(m, slab, pass, number, point);
    expr first = point[AXIS_K];
    const char *scale = b.scale ? emit_scalar(k, expr_at(g, b.scale, point, NULL)) : "1.0f";
    const char *sums[FEW_ROWS];
    for (int row = 0; row < rows; row++) {
        sums[row] = kernel_format(k, "sum%d_%d", row, number);
        kernel_line(k, "%s %s = 0.0f;", kernel_type(k, TYPE_F32, m->lane), sums[row]);
    }
    for (int vector = 0; vector < m->sizes.vectors; vector++) {
        expr weights = unpack_fields(k, g, m->layout, b.unscaled, m->offsets,
                                     kernel_format(k, "words%d", number), vector);
        point[AXIS_K] =
            expr_add(g, first, expr_offset(g, m->lane, (int64_t)vector * m->layout->width));
        weights = expr_at(g, weights, point, NULL);
        for (int row = 0; row < rows; row++)
            emit_accumulate(k, sums[row],
                            &(struct accumulator){OP_ADD, m->rows[row][vector], weights}, m->lane);
    }
    expr exists =
        expr_less(g, index_combine(g, slab, m->s->slices, m->slice), expr_index(g, m->sizes.steps));
    for (int row = 0; row < rows; row++) {
        expr output = index_combine(g, pass, m->s->item_n,
                                    expr_index(g, (int64_t)row * m->sizes.team_columns + number));
        const char *sum = sum_of_lanes(k, sums[row], m->layout->width);
        kernel_line(k, "parts[%s] = %s ? %s * %s : 0.0f;",
                    emit_scalar(k, index_combine(g, output, m->sizes.parts_stride, m->item)),
                    emit_scalar(k, exists), sum, scale);
    }
}

static void stream_slab(const struct stream *m, expr slab)
{
    struct graph *g = m->g;
    const int depth = kernel_depth(m->k);
    expr pass = kernel_short_loop(m->k, "pass", m->s->stages, false);
    struct scaled_weights taken[MOST_STREAMED_COLUMNS];
    for (int j = 0; j < m->s->item_n; j++)
        taken[j] = take_column(m, j);
    const int inside = kernel_depth(m->k);
    const int64_t turns = m->sizes.slabs * m->s->stages;
    expr next = expr_offset(g, index_combine(g, slab, m->s->stages, pass), 1);
    if (turns > 1)
        fetch_pass(m, kernel_guard(m->k, "turn", next, expr_index(g, turns)));
    kernel_close_to(m->k, inside);
    for (int j = 0; j < m->s->item_n; j++)
        multiply_chunk(m, taken[j], slab, pass, j);
    kernel_close_to(m->k, depth);
    kernel_barrier(m->k);
}

/* The first work-items of each team add a share of one output's parts to their `total`. */
static void add_parts(const struct stream *m)
{
    struct graph *g = m->g;
    const struct geometry *z = &m->sizes;
    const int depth = kernel_depth(m->k);
    const struct partials parts =
        partial_sums(m->k, g, "parts", 1, m->s->slices / z->adders, z->adders);
    expr job =
        kernel_guard(m->k, "job", m->slice, expr_index(g, (int64_t)z->team_outputs * z->adders));
    expr first = expr_add(g, expr_sub(g, m->item, m->slice), index_digit(g, job, 1, z->adders));
    kernel_line(m->k, "float part;");
    merge_slices(&parts,
                 index_combine(g, index_quotient(g, job, z->adders), z->parts_stride, first),
                 "part");
    kernel_line(m->k, "total += part;");
    kernel_close_to(m->k, depth);
    kernel_barrier(m->k);
}

/* Opens an `if` for the work-items that get an output's whole `total`. Returns which output. */
static expr merge_adders(const struct stream *m)
{
    struct graph *g = m->g;
    struct kernel *k = m->k;
    const struct geometry *z = &m->sizes;
    const struct partials totals = partial_sums(k, g, "parts", 1, z->adders, 1);
    if (m->may_shuffle && z->adders > 1) {
        expr adder = index_digit(g, m->item, 1, z->adders);
        merge_neighbours(&totals, &(const char *){"total"}, 1, expr_sub(g, m->item, adder), adder);
        kernel_guard(k, "adder", adder, expr_index(g, 1));
        return kernel_guard(k, "output", index_quotient(g, m->slice, z->adders),
                            expr_index(g, z->team_outputs));
    }
    kernel_line(k, "parts[item] = total;");
    kernel_barrier(k);
    expr output = kernel_guard(k, "output", m->slice, expr_index(g, z->team_outputs));
    merge_slices(&totals, index_combine(g, output, z->adders, expr_sub(g, m->item, m->slice)),
                 "total");
    return output;
}

static void store_outputs(const struct stream *m)
{
    struct graph *g = m->g;
    struct kernel *k = m->k;
    const struct geometry *z = &m->sizes;
    expr output = merge_adders(m);
    expr row = expr_add(g, m->first_row, index_quotient(g, output, z->team_columns));
    expr column =
        index_combine(g, m->team, z->team_columns, index_digit(g, output, 1, z->team_columns));
    expr position[] = {m->batch, kernel_guard(k, "m", row, m->c->extents[AXIS_M]), NULL};
    position[AXIS_N] = kernel_guard(k, "n", column, m->c->extents[AXIS_N]);
    emit_epilogue(k, g, m->c, position, "total", kernel_lane(k, 1));
}

static expr run_prologue(const struct stream *m)
{
    const struct prologue_site site = {
        m->g,
        m->k,
        m->first_row,
        m->c->extents[AXIS_K]->max,
        m->item,
        m->sizes.group_size,
        m->lane,
        m->tile,
        (int)divide_up(m->c->extents[AXIS_N]->max, (int64_t)m->sizes.team_columns * m->s->tile_n),
        m->may_shuffle};
    return emit_prologue(&site, m->prologue);
}

/* Turns to a product, and starts to fetch its weights. */
static void begin_product(struct stream *m, const struct problem *p, int number)
{
    m->c = p->contraction;
    m->b = split_off_scale(m->g, m->c, m->layout->chunk);
    find_factors(m);
    declare_columns(m, number);
    fetch_pass(m, expr_index(m->g, 0));
}

static void write_product(struct stream *m, expr element)
{
    kernel_line(m->k, "float total = 0.0f;");
    expr slab = kernel_short_loop(m->k, "slab", (int)m->sizes.slabs, false);
    load_rows(m, element, slab);
    stream_slab(m, slab);
}

static void finish_product(const struct stream *m)
{
    add_parts(m);
    kernel_close_to(m->k, 0);
    store_outputs(m);
    kernel_close_to(m->k, 0);
}

/* The rows are still in registers. */
static void write_twin(const struct stream *twin)
{
    kernel_barrier(twin->k);
    kernel_line(twin->k, "total = 0.0f;");
    kernel_open(twin->k, "%s", "");
    stream_slab(twin, expr_index(twin->g, 0));
    finish_product(twin);
}

struct launch *write_stream(const struct problem *p, const struct schedule *s,
                            struct stream_extras extras)
{
    struct graph *g = p->gen.g;
    struct kernel *k = begin_launch(p, "matvec");
    struct stream m = {g,
                       k,
                       p->contraction,
                       p->view,
                       s,
                       extras.prologue,
                       p->gen.target->may_shuffle,
                       .sizes = measure(p, s)};
    m.lane = kernel_lane(k, m.layout->width);
    place(&m);
    kernel_local_array(k, TYPE_F32, m.layout->width, "staged", m.sizes.local_vectors);
    kernel_line(k, "local float *const parts = (local float *)staged;");
    m.offsets = field_offsets(k, g, m.layout);
    begin_product(&m, p, 0);
    write_product(&m, m.prologue ? run_prologue(&m) : m.c->a.element);
    struct stream twin = m;
    if (extras.twin) {
        twin.layout = extras.twin->view;
        begin_product(&twin, extras.twin, 1);
    }
    finish_product(&m);
    if (extras.twin)
        write_twin(&twin);
    struct launch *launch = kernel_finish(k);
    launch->is_one_wave = s->item_m == 1;
    return launch;
}

/* Whether each work-item of the second reads only what it has itself stored for the first. */
static bool reads_own_results(struct graph *g, const struct contraction *first,
                              const struct contraction *second)
{
    const struct flat_store *result = first->stores.items;
    for (int i = 0; i < second->stores.count; i++) {
        const struct expr_list parts = expr_parts(g, g->arena, &second->stores.items[i].element, 1);
        for (int j = 0; j < parts.count; j++) {
            if (parts.items[j]->source == result->target &&
                load_address(g, parts.items[j]) != result->address)
                return false;
        }
    }
    return first->stores.count == 1 && !result->target->is_assembled;
}

bool are_twins(const struct variant *first, const struct variant *second)
{
    if (!is_one_row_stream(first) || !schedule_equal(&first->schedule, &second->schedule) ||
        first->applies != second->applies)
        return false;
    const struct contraction *a = first->problem->contraction;
    const struct contraction *b = second->problem->contraction;
    const struct weight_layout *ours = first->problem->view;
    const struct weight_layout *theirs = second->problem->view;
    return a->a.element == b->a.element && memcmp(a->extents, b->extents, sizeof a->extents) == 0 &&
           !a->b.choice && !b->b.choice && ours->chunk == theirs->chunk &&
           ours->field.bits == theirs->field.bits &&
           ours->field.is_signed == theirs->field.is_signed &&
           measure(first->problem, &first->schedule).slabs == 1 &&
           reads_own_results(first->problem->gen.g, a, b);
}
