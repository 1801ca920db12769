#include "codegen/tile/staging.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"

#include <string.h>

struct shared_tile swizzled_tile(enum dtype type, int rows, int row_chunks)
{
    const int half = CHUNKS_ACROSS_BANKS / 2;
    const int pitch = row_chunks > half ? CHUNKS_ACROSS_BANKS : half;
    return (struct shared_tile){type,       NULL,  rows,
                                row_chunks, pitch, {pitch, pitch, CHUNKS_ACROSS_BANKS / pitch}};
}

int tile_chunks(const struct shared_tile *tile)
{
    return (int)divide_up(tile->row_chunks, tile->pitch) * tile->rows * tile->pitch;
}

static expr swizzle(struct graph *g, const struct shared_tile *tile, expr row, expr chunk)
{
    const int span = tile->swizzle.span;
    const int patterns = tile->swizzle.patterns;
    expr pattern = span ? index_digit(g, row, tile->swizzle.period, patterns) : NULL;
    if (!pattern || expr_is(pattern, 0))
        return chunk;
    expr low = index_digit(g, chunk, 1, span);
    return expr_add(g, expr_sub(g, chunk, low),
                    expr_binary(g, OP_XOR, low, expr_scale(g, pattern, span / patterns)));
}

/* The index in `tiles` of the chunk that holds an element. */
static expr chunk_index(struct graph *g, const struct shared_tile *tile, expr row, expr column)
{
    expr chunk = index_quotient(g, column, chunk_elements(tile->type));
    expr line = row;
    if (tile->row_chunks > tile->pitch) {
        line = index_combine(g, index_quotient(g, chunk, tile->pitch), tile->rows, row);
        chunk = index_digit(g, chunk, 1, tile->pitch);
    }
    return expr_add(g, tile->start,
                    index_combine(g, line, tile->pitch, swizzle(g, tile, row, chunk)));
}

const char *chunk_address(struct kernel *k, struct graph *g, const struct shared_tile *tile,
                          expr row, expr column)
{
    return emit_tiles_address(k, expr_scale(g, chunk_index(g, tile, row, column), CHUNK_BYTES));
}

const char *tile_elements(struct kernel *k, struct graph *g, const struct shared_tile *tile,
                          expr row, expr column, int width)
{
    const int in_chunk = chunk_elements(tile->type) / width;
    const char *index = emit_scalar(k, index_combine(g, chunk_index(g, tile, row, column), in_chunk,
                                                     index_digit(g, column, width, in_chunk)));
    if (tile->type == TYPE_F32 && in_chunk == 1)
        return kernel_format(k, "tiles[%s]", index);
    expr lane = kernel_lane(k, width);
    const char *type = dtype_bits(tile->type) < 32 ? kernel_packed_type(k, tile->type, lane)
                                                   : kernel_type(k, tile->type, lane);
    return kernel_format(k, "((local %s *)tiles)[%s]", type, index);
}

enum dtype staged_element_type(const struct stage *s)
{
    if (s->tile.type != TYPE_I32)
        return s->tile.type;
    return s->element->type == TYPE_I32 ? TYPE_U8 : TYPE_F16;
}

static bool stages_halves(const struct stage *s)
{
    return staged_element_type(s) == TYPE_F16;
}

static bool interleaves_lines(const struct stage *s)
{
    return s->tile.type == TYPE_I32 && stages_halves(s) && !s->transposes;
}

int count_fetches(const struct stage *s)
{
    return (int)divide_up(s->lines.size * s->columns.size / s->width, s->group_size);
}

struct fetch open_fetch(const struct stage *s, int i)
{
    struct graph *g = s->g;
    const int vectors = s->columns.size / s->width;
    const int run = s->run ? s->run : vectors;
    const int band = s->band ? s->band : 1;
    expr number = expr_offset(g, s->item, (int64_t)i * s->group_size);
    expr line = index_combine(g, index_quotient(g, number, band * vectors), band,
                              index_digit(g, number, run, band));
    expr vector = index_combine(g, index_digit(g, number, run * band, vectors / run), run,
                                index_digit(g, number, 1, run));
    expr exists = expr_less(g, line, expr_index(g, s->lines.size));
    kernel_if(s->k, exists);
    return (struct fetch){index_digit(g, line, 1, s->lines.size), expr_scale(g, vector, s->width)};
}

/* One name for each index lets the fetches share the arithmetic that depends on it. */
static expr clamp_once(struct stage *s, expr wanted, expr extent)
{
    for (int i = 0; i < s->clamps.count; i++) {
        if (s->clamps.items[i].wanted == wanted)
            return s->clamps.items[i].clamped;
    }
    expr clamped = kernel_clamp(s->k, "edge", wanted, extent);
    list_push(s->g->arena, &s->clamps, ((struct clamped_index){wanted, clamped}));
    return clamped;
}

/* Moves `point` along the axis to a vector of `width`. Returns which lanes are in the operand. */
static expr advance(struct stage *s, const struct staged_axis *axis, expr *point, expr offset,
                    int width)
{
    struct graph *g = s->g;
    expr *at = &point[axis->variable];
    expr first = *at ? expr_add(g, *at, offset) : offset;
    if (axis->is_clamped) {
        expr last = index_quotient(g, axis->extent, width);
        first = expr_scale(g, clamp_once(s, index_quotient(g, first, width), last), width);
    }
    *at = expr_add(g, first, kernel_lane(s->k, width));
    if (axis->is_clamped)
        return expr_bool(g, true);
    return expr_less(g, expr_divisible(g, axis->extent, width) ? first : *at, axis->extent);
}

/* The simplifier cannot always bound a line once it is reordered. */
static bool has_all_lines(const struct stage *s, const expr *origin)
{
    expr first = origin[s->lines.variable] ? origin[s->lines.variable] : expr_index(s->g, 0);
    return expr_is(expr_less(s->g, expr_offset(s->g, first, s->lines.size - 1), s->lines.extent),
                   1);
}

expr locate_fetched(struct stage *s, expr e, const expr *origin, struct fetch fetch)
{
    struct graph *g = s->g;
    expr point[MAX_AXES] = {0};
    point[s->lines.variable] = fetch.line;
    expr line = s->line_order ? expr_substitute(g, s->line_order, point, MAX_AXES) : fetch.line;
    memcpy(point, origin, sizeof point);
    expr has_line = advance(s, &s->lines, point, line, 1);
    if (s->line_order && has_all_lines(s, origin))
        has_line = expr_bool(g, true);
    expr has_column = advance(s, &s->columns, point, fetch.column, s->width);
    expr zero = expr_number(g, e->type, 0);
    expr vector = expr_substitute(g, e, point, MAX_AXES);
    return expr_select(g, has_line, expr_select(g, has_column, vector, zero), zero);
}

static bool stages_bytes(const struct stage *s)
{
    return s->element->type == TYPE_I32;
}

const char *emit_fetched(const struct stage *s, expr vector, bool as_halves)
{
    expr lane = kernel_lane(s->k, s->width);
    if (s->overflow && stages_halves(s))
        emit_overflow_watch(s->k, emit_vector(s->k, vector, lane), lane, s->overflow);
    return (as_halves || stages_bytes(s) ? emit_packed : emit_vector)(s->k, vector, lane);
}

static void transpose_halves(const struct stage *s, struct fetch fetch, const char *vector)
{
    struct kernel *k = s->k;
    struct graph *g = s->g;
    const int depth = kernel_depth(k);
    kernel_open(k, "%s", "");
    kernel_line(k, "const ushort%d halves = as_ushort%d(%s);", s->width, s->width, vector);
    for (int i = 0; i < s->width; i++) {
        expr point[MAX_AXES] = {0};
        expr row = point[s->columns.variable] = expr_offset(g, fetch.column, i);
        if (s->column_order)
            row = expr_substitute(g, s->column_order, point, MAX_AXES);
        kernel_line(k, "%s = halves.s%x;", tile_elements(k, g, &s->tile, row, fetch.line, 1),
                    (unsigned)i);
    }
    kernel_close_to(k, depth);
}

void store_fetched(const struct stage *s, struct fetch fetch, const char *vector)
{
    struct kernel *k = s->k;
    if (s->transposes && s->tile.type == TYPE_F16) {
        transpose_halves(s, fetch, vector);
        return;
    }
    if (!s->transposes)
        kernel_line(k, "%s = %s;",
                    tile_elements(k, s->g, &s->tile, fetch.line, fetch.column, s->width), vector);
    const int in_word = WORD_BYTES / (int)dtype_size(staged_element_type(s));
    for (int i = 0; s->transposes && i < s->width / in_word; i++) {
        expr row = expr_offset(s->g, index_quotient(s->g, fetch.column, in_word), i);
        kernel_line(k, "%s = %s%s;", tile_elements(k, s->g, &s->tile, row, fetch.line, 1), vector,
                    s->width > in_word ? kernel_format(k, ".s%d", i) : "");
    }
}

void declare_prefetched(struct stage *s, const char *name)
{
    expr lane = kernel_lane(s->k, s->width);
    s->registers = name;
    s->prefetches_halves = stages_halves(s) || expr_holds_halves(s->element);
    const char *type = kernel_type(s->k, TYPE_F32, lane);
    if (s->prefetches_halves || stages_bytes(s))
        type = kernel_packed_type(s->k, stages_bytes(s) ? TYPE_U8 : TYPE_F16, lane);
    if (interleaves_lines(s))
        type = s->width > 1 ? "uint4" : "uint2";
    kernel_line(s->k, "%s %s[%d];", type, name, count_fetches(s));
}

/* Two lines wait in the two halves of a register, as interleaving them would wait for the loads. */
void prefetch(struct stage *s, const expr *origin)
{
    const int depth = kernel_depth(s->k);
    const int lines = interleaves_lines(s) ? 2 : 1;
    for (int i = 0; i < count_fetches(s); i++) {
        const struct fetch first = open_fetch(s, i);
        for (int j = 0; j < lines; j++) {
            const struct fetch fetch = {index_combine(s->g, first.line, lines, expr_index(s->g, j)),
                                        first.column};
            expr vector = locate_fetched(s, s->element, origin, fetch);
            const char *part = j == 0 ? ".lo" : ".hi";
            kernel_line(s->k, "%s[%d]%s = %s;", s->registers, s->first_register + i,
                        lines > 1 ? part : "", emit_fetched(s, vector, s->prefetches_halves));
        }
        kernel_close_to(s->k, depth);
    }
    kernel_start_loads(s->k);
}

static const char *interleaved(const struct stage *s, const char *lines)
{
    if (s->width == 1)
        return kernel_format(s->k, "%s.lo | %s.hi << 16", lines, lines);
    return kernel_format(s->k, "as_int4(as_ushort8(%s).s04152637)", lines);
}

void put_prefetched(const struct stage *s)
{
    const int depth = kernel_depth(s->k);
    for (int i = 0; i < count_fetches(s); i++) {
        const struct fetch fetch = open_fetch(s, i);
        const char *vector = kernel_format(s->k, "%s[%d]", s->registers, s->first_register + i);
        if (s->prefetches_halves && s->tile.type == TYPE_F32)
            vector = emit_widened(s->k, vector, kernel_lane(s->k, s->width));
        store_fetched(s, fetch, interleaves_lines(s) ? interleaved(s, vector) : vector);
        kernel_close_to(s->k, depth);
    }
}

bool can_be_copied(struct graph *g, expr vector, expr lane, enum dtype type)
{
    struct guarded_load found;
    return find_guarded_load(g, vector, lane, &found) && found.load->type == type;
}

static void put_at_once(const struct stage *s, struct fetch fetch, expr vector)
{
    store_fetched(s, fetch, emit_fetched(s, vector, s->tile.type == TYPE_F16));
}

/* A copy pads with zeros by itself. Other padding, such as a zero point, is stored instead. */
static void start_copy(const struct stage *s, struct fetch fetch, expr vector,
                       const struct async_copy *copy)
{
    struct graph *g = s->g;
    expr lane = kernel_lane(s->k, s->width);
    struct guarded_load found;
    find_guarded_load(g, vector, lane, &found);
    if (!expr_is(found.padding, 0)) {
        const int depth = kernel_depth(s->k);
        kernel_if(s->k, expr_not(g, found.is_inside));
        put_at_once(s, fetch, found.padding);
        kernel_close_to(s->k, depth);
        kernel_if(s->k, found.is_inside);
        found.is_inside = expr_bool(g, true);
    }
    const char *to = chunk_address(s->k, g, &s->tile, fetch.line, fetch.column);
    const char *from = emit_pointer(s->k, expr_replace(g, found.load, lane, expr_index(g, 0)));
    kernel_line(s->k, "%s(%s, %s, %s);", s->is_hot ? copy->start_hot : copy->start, to, from,
                emit_scalar(s->k, found.is_inside));
}

void fill_tile(struct stage *s, const expr *origin, const struct async_copy *copy)
{
    const int depth = kernel_depth(s->k);
    for (int i = 0; i < count_fetches(s); i++) {
        const struct fetch fetch = open_fetch(s, i);
        expr vector = locate_fetched(s, s->element, origin, fetch);
        if (copy && can_be_copied(s->g, vector, kernel_lane(s->k, s->width), s->tile.type))
            start_copy(s, fetch, vector, copy);
        else
            put_at_once(s, fetch, vector);
        kernel_close_to(s->k, depth);
    }
}
