/* Single elements: conversions, storage and operators, against values from IEEE 754 and C. */
#include "tests/unit/support.h"

#include <math.h>

static void assert_same_float(double actual, double expected)
{
    if (isnan(expected) ? !isnan(actual)
                        : actual != expected || !signbit(actual) != !signbit(expected))
        fail_msg("%a is not %a", actual, expected);
}

static double decode(enum dtype type, uint16_t bits)
{
    return scalar_load(type, &bits, 0).f;
}

static uint16_t encode(enum dtype type, double x)
{
    uint16_t bits = 0;
    scalar_store(type, &bits, 0, (union scalar){.f = x});
    return bits;
}

static void halves_have_their_standard_bits(void **state)
{
    (void)state;
    static const struct {
        enum dtype type;
        uint16_t bits;
        double value;
    } cases[] = {
        {TYPE_F16, 0x3c00, 1},         {TYPE_F16, 0xc100, -2.5},      {TYPE_F16, 0x8000, -0.0},
        {TYPE_F16, 0x0001, 0x1p-24},   {TYPE_F16, 0x0400, 0x1p-14},   {TYPE_F16, 0x7bff, 65504},
        {TYPE_F16, 0xfc00, -INFINITY}, {TYPE_F16, 0x7e00, NAN},       {TYPE_BF16, 0x3f80, 1},
        {TYPE_BF16, 0xc020, -2.5},     {TYPE_BF16, 0x0001, 0x1p-133}, {TYPE_BF16, 0x7f80, INFINITY},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_same_float(decode(cases[i].type, cases[i].bits), cases[i].value);
        assert_int_equal(encode(cases[i].type, cases[i].value), cases[i].bits);
    }
    assert_int_equal(encode(TYPE_F16, 65519.9), 0x7bff);
    assert_int_equal(encode(TYPE_F16, -1e300), 0xfc00);
    assert_int_equal(encode(TYPE_F16, -1e-320), 0x8000);
    assert_int_equal(encode(TYPE_F16, 65520), 0x7c00);
    assert_int_equal(encode(TYPE_BF16, 0x1.ffp127), 0x7f80);
}

static void every_half_rounds_to_nearest_even(void **state)
{
    (void)state;
    for (enum dtype type = TYPE_F16; type <= TYPE_BF16; type++) {
        for (uint16_t bits = 0; isfinite(decode(type, bits + 1)); bits++) {
            const double middle = (decode(type, bits) + decode(type, bits + 1)) / 2;
            assert_int_equal(encode(type, -decode(type, bits)), bits | 0x8000);
            assert_int_equal(encode(type, nextafter(middle, 0)), bits);
            assert_int_equal(encode(type, middle), bits + bits % 2);
            assert_int_equal(encode(type, nextafter(middle, INFINITY)), bits + 1);
        }
    }
}

static void floats_truncate_and_saturate(void **state)
{
    (void)state;
    static const struct {
        enum dtype to;
        double x;
        int64_t expected;
    } cases[] = {
        {TYPE_I8, -1.9, -1},           {TYPE_I8, 300, 127},
        {TYPE_I8, -INFINITY, -128},    {TYPE_U8, -3, 0},
        {TYPE_U32, 5e9, UINT32_MAX},   {TYPE_I32, NAN, 0},
        {TYPE_I64, 0x1p63, INT64_MAX}, {TYPE_I64, -0x1p63, INT64_MIN},
        {TYPE_U64, 0x1p63, INT64_MIN}, {TYPE_U64, 0x1p64, -1},
        {TYPE_BOOL, 0.25, 1},          {TYPE_BOOL, -0.0, 0},
        {TYPE_BOOL, NAN, 1},           {TYPE_INDEX, INFINITY, INT64_MAX},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(scalar_cast(cases[i].to, TYPE_F64, (union scalar){.f = cases[i].x}).i,
                         cases[i].expected);
}

static void integers_wrap_and_round_once(void **state)
{
    (void)state;
    const union scalar minus_one = {.i = -1};
    assert_int_equal(scalar_cast(TYPE_U16, TYPE_I8, minus_one).i, 65535);
    assert_int_equal(scalar_cast(TYPE_I8, TYPE_I32, (union scalar){.i = 200}).i, -56);
    assert_int_equal(scalar_cast(TYPE_BOOL, TYPE_I32, (union scalar){.i = 256}).i, 1);
    assert_same_float(scalar_cast(TYPE_F64, TYPE_U64, minus_one).f, 0x1p64);
    const union scalar past_a_tie = {.i = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1};
    assert_same_float(scalar_cast(TYPE_F32, TYPE_I64, past_a_tie).f, 0x1p60 + 0x1p37);
}

static void storing_leaves_the_neighbours_alone(void **state)
{
    (void)state;
    for (enum dtype type = TYPE_BOOL; type < TYPE_COUNT; type++) {
        int64_t data[4] = {0};
        const union scalar untouched = scalar_load(type, data, 0);
        scalar_store(type, data, 2, dtype_highest(type));
        scalar_store(type, data, 1, dtype_lowest(type));
        assert_int_equal(scalar_load(type, data, 0).i, untouched.i);
        assert_int_equal(scalar_load(type, data, 1).i, dtype_lowest(type).i);
        assert_int_equal(scalar_load(type, data, 2).i, dtype_highest(type).i);
        assert_int_equal(scalar_load(type, data, 3).i, untouched.i);
    }
}

static void integer_operators(void **state)
{
    (void)state;
    static const struct {
        enum expr_op op;
        enum dtype type;
        int64_t a, b, expected;
    } cases[] = {
        {OP_ADD, TYPE_I8, 127, 1, -128},
        {OP_SUB, TYPE_U8, 0, 1, 255},
        {OP_MUL, TYPE_I32, 65536, 65537, 65536},
        {OP_DIV, TYPE_I32, -7, 2, -3},
        {OP_REM, TYPE_I32, -7, 2, -1},
        {OP_DIV, TYPE_I64, INT64_MIN, -1, INT64_MIN},
        {OP_DIV, TYPE_U64, -1, 2, INT64_MAX},
        {OP_FLOOR_DIV, TYPE_INDEX, -7, 2, -4},
        {OP_FLOOR_DIV, TYPE_INDEX, 7, -2, -4},
        {OP_FLOOR_DIV, TYPE_INDEX, -8, 2, -4},
        {OP_FLOOR_MOD, TYPE_INDEX, -7, 2, 1},
        {OP_FLOOR_MOD, TYPE_INDEX, 7, -2, -1},
        {OP_FLOOR_MOD, TYPE_INDEX, -7, -2, -1},
        {OP_MIN, TYPE_U64, -1, 1, 1},
        {OP_MAX, TYPE_I64, -1, 1, 1},
        {OP_LESS, TYPE_U64, 1, -1, 1},
        {OP_LESS_EQUAL, TYPE_I8, 3, 3, 1},
        {OP_XOR, TYPE_U8, 12, 10, 6},
        {OP_SHIFT_LEFT, TYPE_U8, 129, 1, 2},
        {OP_SHIFT_LEFT, TYPE_U32, 1, 32, 0},
        {OP_SHIFT_RIGHT, TYPE_U64, -1, 64, 0},
        {OP_NOT, TYPE_BOOL, 1, 0, 0},
        {OP_NOT, TYPE_U8, 1, 0, 254},
        {OP_ABS, TYPE_I8, -128, 0, -128},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const union scalar a = {.i = cases[i].a};
        const union scalar b = {.i = cases[i].b};
        assert_int_equal(op_apply(cases[i].op, cases[i].type, a, b).i, cases[i].expected);
    }
}

static void float_operators(void **state)
{
    (void)state;
    static const struct {
        enum expr_op op;
        double a, b, expected;
    } cases[] = {
        {OP_ADD, 0x1p24, 1, 0x1p24}, {OP_DIV, 1, -0.0, -INFINITY}, {OP_REM, -7.5, 2, -1.5},
        {OP_MIN, NAN, 1, NAN},       {OP_MIN, 1, NAN, NAN},        {OP_MAX, NAN, 1, NAN},
        {OP_MAX, 1, NAN, NAN},       {OP_POW, -2, 3, -8},          {OP_NEG, 0, 0, -0.0},
        {OP_ROUND, 2.5, 0, 2},       {OP_ROUND, -0.5, 0, -0.0},    {OP_ROUND, 3.5, 0, 4},
        {OP_FLOOR, -0.5, 0, -1},     {OP_SQRT, -1, 0, NAN},        {OP_EXP, 100, 0, INFINITY},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const union scalar a = {.f = cases[i].a};
        const union scalar b = {.f = cases[i].b};
        assert_same_float(op_apply(cases[i].op, TYPE_F32, a, b).f, cases[i].expected);
    }
    const union scalar nan = {.f = NAN};
    assert_false(op_apply(OP_LESS_EQUAL, TYPE_F32, nan, nan).i);
    assert_true(op_apply(OP_EQUAL, TYPE_F32, (union scalar){.f = -0.0}, (union scalar){.f = 0}).i);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(halves_have_their_standard_bits),
        cmocka_unit_test(every_half_rounds_to_nearest_even),
        cmocka_unit_test(floats_truncate_and_saturate),
        cmocka_unit_test(integers_wrap_and_round_once),
        cmocka_unit_test(storing_leaves_the_neighbours_alone),
        cmocka_unit_test(integer_operators),
        cmocka_unit_test(float_operators),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
