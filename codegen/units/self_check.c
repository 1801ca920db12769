/* Each lane makes its fragments of two matrices from a formula, runs the instruction, and works its
 * own sums out again from that formula. The values differ between neighbouring positions, operands
 * and subgroups, so a wrong layout or a wrong size of subgroups changes the sums. */
#include "codegen/units/self_check.h"

#include "codegen/lower/axes.h"
#include "codegen/units/derived.h"

enum {
    GROUP_SIZE = 128 /* two of the widest subgroups */
};

/* Whole numbers that halves hold exactly. A matrix of up to 512 has no two alike, but as bytes. */
static const char formula[] =
    "#ifndef CHECKED_f16\n"
    "#define CHECKED(place, matrix) ((place) * (2 * (matrix) + 157) + (matrix) * 91)\n"
    "#define CHECKED_f16(place, matrix) (CHECKED(place, matrix) % 521 - 260)\n"
    "#define CHECKED_f32 CHECKED_f16\n"
    "#define CHECKED_u8(place, matrix) (CHECKED(place, matrix) % 521 % 256)\n"
    "#define CHECKED_i8(place, matrix) (CHECKED_u8(place, matrix) - 128)\n"
    "#endif\n";

struct operand_check {
    const char *array;
    const struct fragment_layout *layout;
    enum dtype type;
    expr matrix; /* its number for the formula */
};

static const char *element(const struct subgroup *s, const struct operand_check *x, expr row,
                           expr depth)
{
    const char *place = emit_scalar(s->k, index_combine(s->g, row, s->mma->k, depth));
    return kernel_format(s->k, "CHECKED_%s(%s, %s)", dtype_name(x->type), place,
                         emit_scalar(s->k, x->matrix));
}

static const char *make_word(const struct subgroup *s, const struct operand_check *x, expr word)
{
    const int count = WORD_BYTES / (int)dtype_size(x->type);
    const char *values[WORD_BYTES] = {0};
    for (int i = 0; i < count; i++) {
        expr value = index_combine(s->g, word, count, expr_index(s->g, i));
        const struct place place = locate_value(s->g, x->layout, s->lane, value);
        values[i] = element(s, x, place.row, place.column);
    }
    if (x->type == TYPE_F16)
        return pack_pair(s, values[0], values[1]);
    if (x->type == TYPE_F32)
        return kernel_format(s->k, "as_uint((float)%s)", values[0]);
    return kernel_format(s->k, "as_uint(convert_uchar4((int4)(%s, %s, %s, %s)))", values[0],
                         values[1], values[2], values[3]);
}

static void make_fragment(const struct subgroup *s, const struct operand_check *x)
{
    const int depth = kernel_depth(s->k);
    const int words = fragment_words(s->mma, x->layout);
    kernel_line(s->k, "uint %s[%d];", x->array, words);
    expr word = kernel_unrolled_loop(s->k, "word", words);
    const char *value = make_word(s, x, word);
    kernel_line(s->k, "%s[%s] = %s;", x->array, emit_scalar(s->k, word), value);
    kernel_close_to(s->k, depth);
}

/* Sums of floats come near 2^20, and some units round within an instruction. */
static void check_product(struct subgroup s, expr item, enum dtype a_type, enum dtype b_type)
{
    struct kernel *k = s.k;
    const struct mma *mma = s.mma;
    const bool is_exact = dtype_is_byte(mma->operand);
    const int count = count_values(&mma->sums);
    expr zero = expr_index(s.g, 0);
    expr matrix = expr_scale(s.g, index_quotient(s.g, item, mma->lanes), 2);
    const struct operand_check a = {"a", &mma->a, a_type, matrix};
    const struct operand_check b = {"b", &mma->b, b_type, expr_offset(s.g, matrix, 1)};
    if (is_exact)
        s.signs = kernel_format(k, ", %s, %s", dtype_name(a_type), dtype_name(b_type));
    kernel_open(k, "%s", "");
    make_fragment(&s, &a);
    make_fragment(&s, &b);
    kernel_line(k, "%s sums[%d];", is_exact ? "int" : "float", count);
    const char *i = emit_scalar(k, kernel_unrolled_loop(k, "i", count));
    kernel_line(k, "sums[%s] = 64 * (item * %d + %s);", i, count, i);
    kernel_close_to(k, 1);
    emit_mma(&s, (struct fragment){"sums", zero}, (struct fragment){"a", zero},
             (struct fragment){"b", zero}, 0);
    expr value = kernel_unrolled_loop(k, "i", count);
    const struct place place = locate_value(s.g, &mma->sums, s.lane, value);
    const int depth = kernel_depth(k);
    kernel_line(k, "int expected = 64 * (item * %d + %s);", count, emit_scalar(k, value));
    expr along = kernel_short_loop(k, "k", mma->k, false);
    const char *left = element(&s, &a, place.row, along);
    kernel_line(k, "expected += %s * %s;", left, element(&s, &b, place.column, along));
    kernel_close_to(k, depth);
    kernel_line(k,
                is_exact ? "is_right &= sums[%s] == expected;"
                         : "is_right &= fabs(sums[%s] - expected) < 8;",
                emit_scalar(k, value));
    kernel_close_to(k, 0);
}

/* With the masks that attention uses. */
static void check_exchange(const struct subgroup *s)
{
    struct mma chained;
    if (!s->mma->exchange || !chain_instruction(s->mma, &chained))
        return;
    kernel_open(s->k, "%s", "");
    kernel_line(s->k, "float other;");
    for (const struct digit *d = chained.sums.column; d < chained.sums.column + MOST_DIGITS; d++) {
        for (int mask = d->stride; d->is_of_lane && mask < d->stride * d->count; mask *= 2) {
            kernel_line(s->k, "%s(other, as_float(0x1020301U * item), %d);", s->mma->exchange,
                        mask);
            kernel_line(s->k, "is_right &= as_uint(other) == 0x1020301U * (item ^ %d);", mask);
        }
    }
    kernel_close_to(s->k, 0);
}

/* Two fields of four bits, from the third byte and the first, become (x - 1) * 2 and (x - 2) * 3.
 */
static void check_unpacking(const struct subgroup *s)
{
    const struct half_pairs *halves = s->mma->halves;
    if (halves)
        kernel_line(
            s->k,
            "is_right &= %s(item << 16 | item >> 3, 2, 0xf000f, 0x64006400, %s(1025, 1026), "
            "%s(2, 3)) == %s((item %% 16 - 1) * 2, (item / 8 - 2) * 3);",
            halves->unpack, halves->pack, halves->pack, halves->pack);
}

static void check_instruction(const struct subgroup *s, expr item)
{
    static const enum dtype bytes[] = {TYPE_I8, TYPE_U8};
    if (dtype_is_byte(s->mma->operand)) {
        for (int i = 0; i < 4; i++)
            check_product(*s, item, bytes[i / 2], bytes[i % 2]);
    } else {
        check_product(*s, item, s->mma->operand, s->mma->operand);
    }
    check_exchange(s);
    check_unpacking(s);
}

static void store_verdict(struct kernel *k, struct graph *g, const struct value *works, int verdict)
{
    emit_store(k, works, expr_index(g, 0), expr_number(g, TYPE_I32, verdict), kernel_lane(k, 1));
    kernel_close_to(k, 0);
}

struct launch *write_unit_check(struct graph *g, const struct matrix_unit *unit)
{
    if (unit->write_self_check)
        return unit->write_self_check(g);
    if (unit->is_proven || !unit->instructions[0])
        return NULL;
    struct kernel *k = kernel_begin(g, "self_check", graph_typical_sizes(g));
    const struct value *works = graph_add_value(g, TYPE_I32, &(struct shape){0});
    expr group;
    expr item;
    kernel_groups(k, expr_index(g, 1), GROUP_SIZE, &group, &item);
    declare_tiles(k, unit->instructions[0], CHUNK_BYTES);
    kernel_definitions(k, formula);
    kernel_line(k, "bool is_right = true;");
    for (int i = 0; i < MOST_INSTRUCTIONS && unit->instructions[i]; i++) {
        const struct mma *mma = unit->instructions[i];
        if (mma->definitions != unit->instructions[0]->definitions)
            kernel_definitions(k, mma->definitions);
        check_instruction(
            &(struct subgroup){k, g, mma, .lane = index_digit(g, item, 1, mma->lanes)}, item);
    }
    kernel_open(k, "if (item == 0)");
    store_verdict(k, g, works, 1);
    kernel_line(k, "barrier(CLK_GLOBAL_MEM_FENCE);");
    kernel_open(k, "if (!is_right)");
    store_verdict(k, g, works, 0);
    return kernel_finish(k);
}
