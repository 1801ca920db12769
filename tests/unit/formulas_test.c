/* The runtime's formulas must find the very sizes that the compiler's expressions mean. */
#include "codegen/bundle/formulas.h"
#include "runtime/bundle/formula.h"
#include "tests/unit/support.h"

#include <math.h>

struct translation {
    struct graph *g;
    expr e;
    uint32_t root;
    Bundle__Manifest manifest;
    union clx_value *values;
};

/* `text` is an expression over the symbols A and B. */
static struct translation translate(struct arena *arena, const char *text)
{
    struct graph *g = parse_graph(
        arena,
        arena_printf(arena,
                     "symbol A 0:1:2147483647; symbol B 0:1:2147483647; input %%x: f32[A, B]\n"
                     "map [] { %%y: f64[] at [] = f64(%s) }; output \"y\" %%y",
                     text));
    struct formulas *f = formulas_create(g);
    f->positions[1] = 1;
    struct translation t = {.g = g, .e = g->nodes.items[0]->stores.items[0].element};
    t.root = formula_for(f, t.e);
    assert_null(f->unsupported);
    t.manifest.n_formulas = (size_t)f->table.count;
    t.manifest.formulas = f->table.items;
    t.values = arena_array(arena, t.manifest.n_formulas, sizeof *t.values);
    return t;
}

static void assert_agrees(const struct translation *t, int64_t a, int64_t b)
{
    const int64_t sizes[] = {a, b};
    clx_evaluate(&t->manifest, sizes, t->values);
    const double actual = t->values[t->root].real;
    const double expected = expr_evaluate(t->g, t->e, sizes).f;
    if (actual != expected && !(isnan(actual) && isnan(expected)))
        fail_msg("at %d and %d: %a, not %a", (int)a, (int)b, actual, expected);
}

static void arithmetic_agrees(void **state)
{
    static const char *const texts[] = {
        "(A - 20) // (B + 1) + (A - 20) % (B + 1)",
        "i64(A - 20) / i64(B + 1)",
        "rem(i32(A - 20), i32(B + 1))",
        "i8(A * B) + i8(100)",
        "floor(f32(A) * (1.0 / f32(B + 1) * 800.0))",
        "round(f32(A - 20) / 4.0) + ceil(sqrt(f32(B)))",
        "u8(f32(A - 20) * f32(B))",
        "f16(A * B) / f16(3.0)",
    };
    for (int i = 0; i < COUNT_OF(texts); i++) {
        const struct translation t = translate(*state, texts[i]);
        for (int64_t a = 0; a < 60; a++)
            for (int64_t b = 0; b < 60; b++)
                assert_agrees(&t, a, b * b);
    }
}

/* Every tie is a multiple of 0x1000; its neighbours, infinities and NaNs are tried too. */
static void floats_round_to_half_precision(void **state)
{
    static const char *const texts[] = {"f16(bitcast(f32, i32(A - B)))",
                                        "bf16(bitcast(f32, i32(A - B)))"};
    for (int i = 0; i < COUNT_OF(texts); i++) {
        const struct translation t = translate(*state, texts[i]);
        for (int64_t bits = 0; bits < INT32_MAX; bits += 0x1000) {
            assert_agrees(&t, bits, 0);
            assert_agrees(&t, bits + 1, 0);
            assert_agrees(&t, 0, bits + (bits >> 20 & 1));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        arena_test(arithmetic_agrees),
        arena_test(floats_round_to_half_precision),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
