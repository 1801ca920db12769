#include "codegen/tile/words.h"

#include "base/integers.h"
#include "codegen/lower/axes.h"
#include "codegen/tile/early_load.h"
#include "ir/address.h"

enum {
    MOST_SHARED = 4,
    HALF_MANTISSA_BITS = 10,
    HALF_EXPONENT_BIAS = 15
};

/* The loads that a whole fetch shares, such as its scale and its zero point. */
struct shared_loads {
    int count;
    expr loads[MOST_SHARED];
    bool are_all; /* no other differs along the block */
};

static bool is_same_in_fetch(const struct stage *s, expr e, int width)
{
    struct graph *g = s->g;
    expr lane = lane_variable(g, width);
    expr fetch = expr_var(g, s->columns.variable, index_quotient(g, s->columns.extent, width));
    expr point[MAX_AXES] = {0};
    point[s->columns.variable] = index_combine(g, fetch, width, lane);
    return !(expr_substitute(g, e, point, MAX_AXES)->vars & lane->vars);
}

static struct shared_loads find_shared_loads(const struct stage *s, expr field, int width)
{
    const uint64_t block = var_bit(s->lines.variable) | var_bit(s->columns.variable);
    const struct expr_list parts = expr_parts(s->g, s->g->arena, &s->element, 1);
    struct shared_loads shared = {.are_all = true};
    for (int i = 0; i < parts.count; i++) {
        expr e = parts.items[i];
        if (e->op != OP_LOAD || e == field || !(e->vars & block))
            continue;
        if (shared.count < MOST_SHARED && is_same_in_fetch(s, e, width))
            shared.loads[shared.count++] = e->type == TYPE_F16 ? expr_cast(s->g, TYPE_F32, e) : e;
        else
            shared.are_all = false;
    }
    return shared;
}

static struct shared_loads shared_loads(const struct stage *s)
{
    return find_shared_loads(s, s->words.field.load, s->width);
}

void stage_as_words(struct stage *s, struct weight_layout words)
{
    if (!words.field.value || (int)words.axis != s->columns.variable)
        return;
    const int chunk = chunk_elements(staged_element_type(s));
    const int narrowest = larger(chunk, WORD_BITS / words.field.bits);
    words.width = larger(chunk, HALF_WORD_BITS / words.field.bits);
    words.chunk = smaller(words.chunk, s->columns.size);
    if (words.chunk < narrowest || s->columns.size % words.chunk != 0 ||
        (words.width > chunk && !s->transposes))
        return;
    /* Each work-item should have a share, and a fetch along k only one scale. */
    while (words.chunk > narrowest &&
           (words.chunk * s->group_size > s->lines.size * s->columns.size ||
            (words.axis == AXIS_K && !find_shared_loads(s, words.field.load, words.chunk).are_all)))
        words.chunk /= 2;
    s->words = words;
    s->width = words.chunk;
    s->lines.is_clamped = s->columns.is_clamped = true;
}

void declare_prefetched_words(struct stage *s, const char *name)
{
    struct kernel *k = s->k;
    const struct shared_loads shared = shared_loads(s);
    const int count = count_fetches(s) * shared.count;
    s->registers = name;
    s->shared = arena_array(s->g->arena, (size_t)count, sizeof *s->shared);
    kernel_line(k, "%s %s[%d];", words_type(k, &s->words), name, count_fetches(s));
    for (int i = 0; i < count; i++)
        s->shared[i] = declare_early_load(k, kernel_format(k, "%s_shared_%d", name, i),
                                          shared.loads[i % shared.count], kernel_lane(k, 1));
}

static expr at_fetch(struct stage *s, expr e, const expr *origin, struct fetch fetch)
{
    return e->vars & (var_bit(MAX_AXES) - 1) ? locate_fetched(s, e, origin, fetch) : e;
}

static expr at_start(struct stage *s, expr e, const expr *origin, struct fetch fetch)
{
    return expr_replace(s->g, at_fetch(s, e, origin, fetch), kernel_lane(s->k, s->width),
                        expr_index(s->g, 0));
}

void prefetch_words(struct stage *s, const expr *origin)
{
    struct kernel *k = s->k;
    const int depth = kernel_depth(k);
    const struct shared_loads shared = shared_loads(s);
    for (int i = 0; i < count_fetches(s); i++) {
        const struct fetch fetch = open_fetch(s, i);
        expr first = at_start(s, load_address(s->g, s->words.field.load), origin, fetch);
        kernel_line(k, "%s[%d] = %s;", s->registers, i, emit_words(k, &s->words, first));
        for (int j = 0; j < shared.count; j++)
            load_early(&s->shared[i * shared.count + j],
                       at_start(s, shared.loads[j], origin, fetch));
        kernel_close_to(k, depth);
    }
}

struct held_words hold_words(const struct stage *s)
{
    struct kernel *k = s->k;
    const struct shared_loads shared = shared_loads(s);
    struct held_words held = {
        s, arena_array(s->g->arena, (size_t)count_fetches(s) * MOST_SHARED, sizeof(expr))};
    for (int i = 0; i < count_fetches(s); i++) {
        kernel_line(k, "const %s words_%d = %s[%d];", words_type(k, &s->words), i, s->registers, i);
        for (int j = 0; j < shared.count; j++)
            held.shared[i * MOST_SHARED + j] = take_early_load(&s->shared[i * shared.count + j]);
    }
    return held;
}

/* Takes the shared loads in `e` from the registers of the `i`th fetch. */
static expr with_registers(const struct held_words *held, expr e, int i)
{
    const struct shared_loads shared = shared_loads(held->stage);
    for (int j = shared.count - 1; j >= 0; j--)
        e = expr_replace(held->stage->g, e, shared.loads[j], held->shared[i * MOST_SHARED + j]);
    return e;
}

/* (field - zero) * scale */
struct affine {
    expr zero;
    expr scale;
};

/* False unless the weights have that form, with both numbers shared and exact as halves. Arithmetic
 * in halves then gives the same bits as rounding the float would. */
static bool is_affine_in_halves(const struct stage *s, struct affine *out)
{
    struct graph *g = s->g;
    expr e = s->element;
    *out = (struct affine){expr_number(g, TYPE_F32, 0), expr_number(g, TYPE_F32, 1)};
    for (int i = 0; i < 2 && e->op == OP_MUL && expr_is(out->scale, 1); i++) {
        if (e->args[i]->op == OP_CAST && expr_holds_halves(e->args[i])) {
            out->scale = e->args[i];
            e = e->args[1 - i];
        }
    }
    if (e->op == OP_SUB && is_small_whole_number(e->args[1])) {
        out->zero = e->args[1];
        e = e->args[0];
    }
    return e == s->words.field.value && is_same_in_fetch(s, out->zero, s->width) &&
           is_same_in_fetch(s, out->scale, s->width);
}

/* The `number`th pair of halves. Each field is set into a mantissa where it lies in its byte. */
static const char *unpack_pair(const struct stage *s, const char *words, const struct affine *a,
                               int number)
{
    struct kernel *k = s->k;
    const struct field *field = &s->words.field;
    unsigned bytes = 0;
    unsigned mask = 0;
    unsigned powers = 0;
    const char *offsets[2];
    for (int half = 0; half < 2; half++) {
        const int bit = (2 * number + half) * field->bits % WORD_BITS;
        const int place = bit % 8;
        const unsigned power = (unsigned)(HALF_EXPONENT_BIAS + HALF_MANTISSA_BITS - place)
                               << HALF_MANTISSA_BITS;
        bytes |= (unsigned)bit / 8 << 8 * half;
        mask |= ((1U << field->bits) - 1) << (place + HALF_WORD_BITS * half);
        powers |= (power | field_sign_bit(field) << place) << HALF_WORD_BITS * half;
        const unsigned offset = (1U << (HALF_MANTISSA_BITS - place)) + field_sign_bit(field);
        offsets[half] =
            emit_scalar(k, expr_add(s->g, a->zero, expr_number(s->g, TYPE_F32, offset)));
    }
    if (s->words.chunk * field->bits > WORD_BITS)
        words = kernel_format(k, "%s.s%d", words, 2 * number * field->bits / WORD_BITS);
    const char *scale = emit_scalar(k, a->scale);
    return kernel_format(k, "%s(%s, 0x%x, 0x%x, 0x%x, %s(%s, %s), %s(%s, %s))", s->halves->unpack,
                         words, bytes, mask, powers, s->halves->pack, offsets[0], offsets[1],
                         s->halves->pack, scale, scale);
}

static const char *unpack_chunk(const struct stage *s, const char *words, const struct affine *a,
                                int number)
{
    const int pairs = s->words.width / 2;
    struct writer w = {.arena = s->g->arena};
    for (int i = 0; i < pairs; i++)
        writer_printf(&w, "%s%s", i > 0 ? ", " : "", unpack_pair(s, words, a, number * pairs + i));
    return kernel_format(s->k, "(uint%d)(%s)", pairs, writer_text(&w));
}

/* Both put the `i`th fetch, one vector after another. */
static void put_halves(const struct held_words *held, const expr *origin, struct affine a, int i)
{
    struct stage s = *held->stage;
    struct fetch fetch = open_fetch(&s, i);
    a.zero = at_start(&s, with_registers(held, a.zero, i), origin, fetch);
    a.scale = at_start(&s, with_registers(held, a.scale, i), origin, fetch);
    s.width = s.words.width;
    for (int j = 0; j < s.words.chunk / s.width; j++) {
        store_fetched(&s, fetch, unpack_chunk(&s, kernel_format(s.k, "words_%d", i), &a, j));
        fetch.column = expr_offset(s.g, fetch.column, s.width);
    }
}

static void put_floats(const struct held_words *held, const expr *origin, expr offsets, int i)
{
    struct stage s = *held->stage;
    struct fetch fetch = open_fetch(&s, i);
    const char *words = kernel_format(s.k, "words_%d", i);
    expr element = with_registers(held, s.element, i);
    s.width = s.words.width;
    for (int j = 0; j < s.words.chunk / s.width; j++) {
        expr vector = unpack_fields(s.k, s.g, &s.words, element, offsets, words, j);
        vector = at_fetch(&s, vector, origin, fetch);
        store_fetched(&s, fetch, emit_fetched(&s, vector, staged_element_type(&s) == TYPE_F16));
        fetch.column = expr_offset(s.g, fetch.column, s.width);
    }
}

void put_words(const struct held_words *held, const expr *origin)
{
    const struct stage *s = held->stage;
    const int depth = kernel_depth(s->k);
    struct affine affine;
    const bool in_halves = s->halves && is_affine_in_halves(s, &affine);
    expr offsets = in_halves ? NULL : field_offsets(s->k, s->g, &s->words);
    for (int i = 0; i < count_fetches(s); i++) {
        if (in_halves)
            put_halves(held, origin, affine, i);
        else
            put_floats(held, origin, offsets, i);
        kernel_close_to(s->k, depth);
    }
}
