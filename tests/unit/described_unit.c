#include "tests/unit/described_unit.h"

#include <string.h>

const char software_halves[] =
    "#define HALF_(word, i) half_of_((word) >> (i) * 16)\n"
    "float half_of_(ushort bits) { return vload_half(0, (half *)&bits); }\n"
    "__attribute__((noinline)) uint pack_halves(float low, float high)\n"
    "{\n"
    "    uint both;\n"
    "    vstore_half2((float2)(low, high), 0, (half *)&both);\n"
    "    return both;\n"
    "}\n"
    "__attribute__((noinline))\n"
    "uint unpack_halves(uint word, uint bytes, uint mask, uint flips, uint offsets, uint scales)\n"
    "{\n"
    "    const uint both = word >> bytes % 4 * 8 & 255 | (word >> (bytes >> 8) * 8) << 16;\n"
    "    const uint x = both & mask ^ flips;\n"
    "    const uint y =\n"
    "        pack_halves(HALF_(x, 0) - HALF_(offsets, 0), HALF_(x, 1) - HALF_(offsets, 1));\n"
    "    return pack_halves(HALF_(y, 0) * HALF_(scales, 0), HALF_(y, 1) * HALF_(scales, 1));\n"
    "}\n";

/* Each work-item has 16 words of `posted_`: eight for A, and eight for B. The work between barriers
 * is kept out of line, where a CPU's driver compiles it only once. */
static const char posting[] =
    "#define ITEM_ ((int)get_local_id(0))\n"
    "#define WAIT_() barrier(CLK_LOCAL_MEM_FENCE)\n"
    "#define SIGN_i8 128\n"
    "#define SIGN_u8 0\n"
    "__attribute__((noinline)) void post_(local uint *to, const uint *words, int count)\n"
    "{\n"
    "    for (int i = 0; i < count; i++)\n"
    "        to[i] = words[i];\n"
    "}\n"
    "float exchange_(local uint *posted, float x, int mask)\n"
    "{\n"
    "    posted[ITEM_ * 16] = as_uint(x);\n"
    "    WAIT_();\n"
    "    x = as_float(posted[(ITEM_ ^ mask) * 16]);\n"
    "    WAIT_();\n"
    "    return x;\n"
    "}\n";

char *replace_all(struct arena *arena, const char *text, const char *find, const char *replace)
{
    struct writer w = {.arena = arena};
    for (const char *at = strstr(text, find); at; at = strstr(text, find)) {
        writer_printf(&w, "%.*s%s", (int)(at - text), text, replace);
        text = at + strlen(find);
    }
    writer_append(&w, text);
    return (char *)writer_text(&w);
}

/* Sets the digits of `lane` and `v` to those of a coordinate. */
static void write_owner(struct writer *w, const struct digit *digits, const char *coordinate)
{
    for (int i = 0, weight = 1; i < MOST_DIGITS && digits[i].count; weight *= digits[i++].count) {
        const char *number = digits[i].is_of_lane ? "lane" : "v";
        writer_line(w, "%s = %s & ~%d | %s / %d %% %d * %d;", number, number,
                    (digits[i].count - 1) * digits[i].stride, coordinate, weight, digits[i].count,
                    digits[i].stride);
    }
}

/* Where several lanes hold an element, a lane takes it from the one that is most like itself. */
static void write_element(struct writer *w, const struct mma *mma, const char *operand,
                          const struct fragment_layout *layout)
{
    const bool is_bytes = dtype_is_byte(mma->operand);
    writer_line(w, "%s %s_%s_(local uint *posted, int lane, int row, int k, int sign)\n{",
                is_bytes ? "int" : "float", mma->call, operand);
    writer_line(w, "int v = 0;");
    write_owner(w, layout->row, "row");
    write_owner(w, layout->column, "k");
    if (is_bytes)
        writer_line(w, "return (posted[lane * 16 + v / 4] >> v %% 4 * 8 & 255 ^ sign) - sign;\n}");
    else
        writer_line(w, "return HALF_(posted[lane * 16 + v / 2], v %% 2);\n}");
}

/* The coordinate of value `v` in the lane of `item`. */
static const char *coordinate_text(struct arena *arena, const struct digit *digits)
{
    struct writer w = {.arena = arena};
    for (int i = 0, weight = 1; i < MOST_DIGITS && digits[i].count; weight *= digits[i++].count)
        writer_printf(&w, "%s%s / %d %% %d * %d", i > 0 ? " + " : "",
                      digits[i].is_of_lane ? "item" : "v", digits[i].stride, digits[i].count,
                      weight);
    return writer_text(&w);
}

static void write_product(struct writer *w, const struct mma *mma)
{
    const bool is_bytes = dtype_is_byte(mma->operand);
    const char *call = mma->call;
    write_element(w, mma, "a", &mma->a);
    write_element(w, mma, "b", &mma->b);
    writer_line(w, "__attribute__((noinline))");
    writer_line(w, "void %s_(local uint *posted, %s *c, int item, int a_sign, int b_sign)\n{", call,
                is_bytes ? "int" : "float");
    writer_line(w, "for (int i = 0; i < %d; i++) {", count_values(&mma->sums) * mma->k);
    writer_line(w, "const int v = i / %d, k = i %% %d;", mma->k, mma->k);
    writer_line(w, "c[v] += %s_a_(posted, item, %s, k, a_sign) *", call,
                coordinate_text(w->arena, mma->sums.row));
    writer_line(w, "    %s_b_(posted + 8, item, %s, k, b_sign);\n}\n}", call,
                coordinate_text(w->arena, mma->sums.column));
    writer_line(w, "#define %s(c, a, b%s) post_(posted_ + ITEM_ * 16, a, %d); \\", call,
                is_bytes ? ", x, y" : "", fragment_words(mma, &mma->a));
    writer_line(w, "    post_(posted_ + ITEM_ * 16 + 8, b, %d); WAIT_(); \\",
                fragment_words(mma, &mma->b));
    writer_line(w, "    %s_(posted_, c, ITEM_, %s); WAIT_()", call,
                is_bytes ? "SIGN_##x, SIGN_##y" : "0, 0");
}

/* The layouts for halves and for bytes take the same bytes of a block. */
static void write_block_load(struct writer *w, const struct mma *mma)
{
    const char *element = dtype_is_byte(mma->operand) ? "uchar" : "ushort";
    const char *name = mma->block_load;
    writer_line(w, "#ifndef %s\n#define %s(words, block) %s_(words, block, ITEM_)", name, name,
                name);
    writer_line(w, "__attribute__((noinline)) void %s_(uint *words, local uint *block, int item)",
                name);
    writer_line(w, "{\nfor (int v = 0; v < %d; v++) {", count_values(&mma->a));
    writer_line(w, "const uint x = ((local %s *)block)[(%s) * %d + %s];", element,
                coordinate_text(w->arena, mma->a.row), mma->k,
                coordinate_text(w->arena, mma->a.column));
    writer_line(w, "const int bit = v * %d;", dtype_bits(mma->operand));
    writer_line(
        w, "words[bit / 32] = bit %% 32 ? words[bit / 32] | x << bit %% 32 : x;\n}\n}\n#endif");
}

static void write_alias(struct writer *w, const char *name, const char *function)
{
    if (name)
        writer_line(w, "#define %s %s", name, function);
}

static void write_instruction(struct writer *w, const struct mma *mma)
{
    write_product(w, mma);
    if (mma->block_load)
        write_block_load(w, mma);
    write_alias(w, mma->pack, "pack_halves");
    if (mma->exchange)
        writer_line(w, "#define %s(to, x, mask) (to = exchange_(posted_, x, mask))", mma->exchange);
    if (mma->halves) {
        write_alias(w, mma->halves->pack, "pack_halves");
        write_alias(w, mma->halves->unpack, "unpack_halves");
    }
}

const char *with_described_unit(struct arena *arena, const struct matrix_unit *unit,
                                const char *source)
{
    struct writer w = {.arena = arena};
    const char *rest = source;
    for (int i = 0; unit && i < MOST_INSTRUCTIONS && unit->instructions[i]; i++) {
        const struct mma *mma = unit->instructions[i];
        if (!strstr(source, mma->definitions))
            continue;
        write_instruction(&w, mma);
        rest = replace_all(arena, rest, mma->definitions, "");
        if (mma->attribute)
            rest = replace_all(arena, rest,
                               arena_printf(arena, "__attribute__((%s))", mma->attribute), "");
    }
    if (rest == source)
        return source;
    rest = replace_all(arena, rest, "local float4 tiles[",
                       "local uint posted_[256 * 16]; local float4 tiles[");
    return arena_printf(arena, "#ifndef WAIT_\n%s%s%s#endif\n%s", software_halves, posting,
                        writer_text(&w), rest);
}
