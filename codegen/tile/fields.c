/* An integer becomes a float by being set into the mantissa of a power of two. That takes one
 * instruction, and a shift, a mask and a conversion would take three. */
#include "codegen/tile/fields.h"

#include "codegen/lower/axes.h"
#include "ir/address.h"

enum {
    LOAD_BITS = 128,
    MANTISSA_BITS = 23,
    EXPONENT_BIAS = 127,
    LONGEST_CHUNK = 32
};

static bool is_small_integer(enum dtype type)
{
    return !dtype_is_float(type) && type != TYPE_BOOL && dtype_bits(type) <= 8;
}

struct field as_field(struct graph *g, expr e)
{
    if (e->op != OP_CAST || e->type != TYPE_F32 || !is_small_integer(e->args[0]->type))
        return (struct field){0};
    expr x = e->args[0];
    struct field field = {e, x, expr_number(g, TYPE_U8, 0), dtype_bits(x->type),
                          dtype_lowest(x->type).i < 0};
    if (field.bits < 8 && x->op == OP_CAST && x->args[0]->op == OP_SHIFT_RIGHT) {
        field.load = x->args[0]->args[0];
        field.shift = x->args[0]->args[1];
    }
    const bool is_byte = field.load->op == OP_LOAD && dtype_bits(field.load->type) == 8;
    return is_byte ? field : (struct field){0};
}

/* That of the largest tensor. Words are loaded ahead of any condition, so there must be none. */
static struct field find_field(struct graph *g, expr weights)
{
    const struct expr_list parts = expr_parts(g, g->arena, &weights, 1);
    struct field best = {0};
    int64_t best_size = 0;
    for (int i = 0; i < parts.count; i++) {
        if (parts.items[i]->op == OP_SELECT)
            return (struct field){0};
        const struct field field = as_field(g, parts.items[i]);
        const int64_t size = field.value ? shape_size(g, &field.load->source->shape)->max : 0;
        if (size > best_size) {
            best = field;
            best_size = size;
        }
    }
    return best;
}

/* Whether each chunk's fields fill aligned words, in order. */
static bool fills_words(struct graph *g, const struct contraction *c, const struct operand *operand,
                        const struct field *field, enum flat_axis axis, int chunk)
{
    expr extent = axis == AXIS_K ? c->extents[axis] : operand->readable;
    if (!expr_divisible(g, extent, chunk))
        return false;
    expr count = index_quotient(g, extent, chunk);
    expr first = expr_scale(g, expr_var(g, (int)axis, count), chunk);
    expr point[FLAT_AXES] = {0};
    expr start = NULL;
    for (int i = 0; i < chunk; i++) {
        point[axis] = expr_offset(g, first, i);
        expr address = expr_substitute(g, load_address(g, field->load), point, FLAT_AXES);
        start = start ? start : address;
        if (address != expr_offset(g, start, i * field->bits / 8) ||
            !expr_is(expr_substitute(g, field->shift, point, FLAT_AXES), i * field->bits % 8))
            return false;
    }
    return expr_divisible(g, start, chunk * field->bits / 8);
}

struct weight_layout find_words(struct graph *g, const struct contraction *c,
                                const struct operand *operand, int widest)
{
    const struct field field = find_field(g, operand->element);
    const enum flat_axis axes[] = {AXIS_K, operand->own};
    for (int chunk = LONGEST_CHUNK; field.value && chunk * field.bits >= WORD_BITS; chunk /= 2) {
        for (int i = 0; i < COUNT_OF(axes); i++) {
            if (chunk * field.bits <= LOAD_BITS && (axes[i] == AXIS_K || chunk <= widest) &&
                fills_words(g, c, operand, &field, axes[i], chunk))
                return (struct weight_layout){axes[i], chunk, chunk, field};
        }
    }
    return (struct weight_layout){0};
}

static int count_words(const struct weight_layout *layout)
{
    return layout->chunk * layout->field.bits / WORD_BITS;
}

const char *words_type(struct kernel *k, const struct weight_layout *layout)
{
    const int count = count_words(layout);
    return count > 1 ? kernel_format(k, "uint%d", count) : "uint";
}

const char *emit_words(struct kernel *k, const struct weight_layout *layout, expr first)
{
    const char *pointer = emit_address(k, layout->field.load->source, first);
    return kernel_format(k, "*(global const %s *)(%s)", words_type(k, layout), pointer);
}

void declare_words(struct kernel *k, const struct weight_layout *layout, const char *name,
                   expr first)
{
    kernel_line(k, "const %s %s = %s;", words_type(k, layout), name, emit_words(k, layout, first));
}

unsigned field_sign_bit(const struct field *field)
{
    return field->is_signed ? 1U << (field->bits - 1) : 0;
}

expr field_offsets(struct kernel *k, struct graph *g, const struct weight_layout *layout)
{
    struct writer w = {.arena = g->arena};
    for (int i = 0; i < layout->width; i++) {
        const int place = i * layout->field.bits % HALF_WORD_BITS;
        writer_printf(&w, "%s%u.0f", i > 0 ? ", " : "",
                      (1U << (MANTISSA_BITS - place)) + field_sign_bit(&layout->field));
    }
    kernel_line(k, "const float%d offsets = (float%d)(%s);", layout->width, layout->width,
                writer_text(&w));
    return kernel_register(k, "offsets", TYPE_F32, kernel_lane(k, layout->width));
}

static expr emit_fields(struct kernel *k, struct graph *g, const struct weight_layout *layout,
                        const char *words, int number)
{
    const struct field *field = &layout->field;
    const int width = layout->width;
    struct writer picked = {.arena = g->arena};
    struct writer shifts = picked;
    struct writer masks = picked;
    struct writer powers = picked;
    for (int i = 0; i < width; i++) {
        const char *comma = i > 0 ? ", " : "";
        const int bit = (number * width + i) * field->bits;
        const int place = bit % HALF_WORD_BITS;
        writer_printf(&picked, "%s%s", comma, words);
        if (count_words(layout) > 1)
            writer_printf(&picked, ".s%d", bit / WORD_BITS);
        writer_printf(&shifts, "%s%d", comma, bit % WORD_BITS - place);
        writer_printf(&masks, "%s0x%x", comma, ((1U << field->bits) - 1) << place);
        writer_printf(&powers, "%s0x%x", comma,
                      (unsigned)(MANTISSA_BITS - place) << MANTISSA_BITS |
                          (field_sign_bit(field) << place));
    }
    const char *name = kernel_format(k, "%s_%d", words, number);
    /* One instruction can both mask a field and set its exponent, but has room for only one
     * literal. An argument makes the driver's compiler keep the exponents in registers. */
    const char *bias = kernel_argument(k, expr_index(g, EXPONENT_BIAS << MANTISSA_BITS));
    kernel_line(k,
                "const float%d %s = as_float%d(((uint%d)(%s) >> (uint%d)(%s) & (uint%d)(%s)) ^ "
                "((uint%d)(%s) + (uint)%s));",
                width, name, width, width, writer_text(&picked), width, writer_text(&shifts), width,
                writer_text(&masks), width, writer_text(&powers), bias);
    return kernel_register(k, name, TYPE_F32, kernel_lane(k, width));
}

struct unpacking {
    expr value;
    expr raw;
    expr offsets;
};

bool is_small_whole_number(expr e)
{
    if (expr_is_const(e))
        return e->constant.f >= INT8_MIN && e->constant.f <= UINT8_MAX &&
               e->constant.f == (int)e->constant.f;
    return e->op == OP_CAST && is_small_integer(e->args[0]->type);
}

/* One subtraction takes off both the offset and a zero point, exactly. */
static expr use_raw(struct graph *g, expr e, const expr *args, void *context)
{
    (void)args;
    const struct unpacking *u = context;
    if (e->op == OP_SUB && e->args[0] == u->value && is_small_whole_number(e->args[1]))
        return expr_sub(g, u->raw, expr_add(g, u->offsets, e->args[1]));
    return e == u->value ? expr_sub(g, u->raw, u->offsets) : NULL;
}

expr unpack_fields(struct kernel *k, struct graph *g, const struct weight_layout *layout,
                   expr weights, expr offsets, const char *words, int number)
{
    struct unpacking u = {layout->field.value, emit_fields(k, g, layout, words, number), offsets};
    return expr_rewrite(g, weights, use_raw, &u);
}
