#include "ir/dtype.h"

#include <math.h>
#include <string.h>

enum family {
    SIGNED,
    UNSIGNED,
    FLOAT
};

static const struct {
    const char *name;
    size_t size;
    enum family family;
} types[TYPE_COUNT] = {
    [TYPE_INDEX] = {"index", 8, SIGNED}, [TYPE_BOOL] = {"bool", 1, UNSIGNED},
    [TYPE_I8] = {"i8", 1, SIGNED},       [TYPE_I16] = {"i16", 2, SIGNED},
    [TYPE_I32] = {"i32", 4, SIGNED},     [TYPE_I64] = {"i64", 8, SIGNED},
    [TYPE_U8] = {"u8", 1, UNSIGNED},     [TYPE_U16] = {"u16", 2, UNSIGNED},
    [TYPE_U32] = {"u32", 4, UNSIGNED},   [TYPE_U64] = {"u64", 8, UNSIGNED},
    [TYPE_F16] = {"f16", 2, FLOAT},      [TYPE_BF16] = {"bf16", 2, FLOAT},
    [TYPE_F32] = {"f32", 4, FLOAT},      [TYPE_F64] = {"f64", 8, FLOAT},
};

const char *dtype_name(enum dtype type)
{
    return types[type].name;
}

size_t dtype_size(enum dtype type)
{
    return types[type].size;
}

bool dtype_is_float(enum dtype type)
{
    return types[type].family == FLOAT;
}

bool dtype_is_unsigned(enum dtype type)
{
    return types[type].family == UNSIGNED;
}

enum dtype dtype_for_arithmetic(enum dtype type)
{
    return type == TYPE_F16 || type == TYPE_BF16 ? TYPE_F32 : type;
}

union scalar dtype_highest(enum dtype type)
{
    if (dtype_is_float(type))
        return (union scalar){.f = INFINITY};
    if (type == TYPE_BOOL)
        return (union scalar){.i = 1};
    const size_t unused_bits = 64 - 8 * dtype_size(type) + !dtype_is_unsigned(type);
    return (union scalar){.i = (int64_t)(UINT64_MAX >> unused_bits)};
}

union scalar dtype_lowest(enum dtype type)
{
    if (dtype_is_float(type))
        return (union scalar){.f = -INFINITY};
    return (union scalar){.i = dtype_is_unsigned(type) ? 0 : -dtype_highest(type).i - 1};
}

/* These two stand in for ldexp() and ilogb(), which are too slow for converting weights. */
static double power_of_two(int exponent)
{
    return (union scalar){.i = (int64_t)(exponent + 1023) << 52}.f;
}

static int exponent_at_least(double x, int least)
{
    const int exponent = (int)((union scalar){.f = fabs(x)}.i >> 52) - 1023;
    return exponent < least ? least : exponent;
}

/* Rounds to a binary format with `digits` significant bits and an IEEE exponent range. */
static double round_to_format(double x, int digits, int max_exponent)
{
    const int exponent = exponent_at_least(x, 1 - max_exponent);
    if (exponent > max_exponent)
        return isnan(x) ? x : copysign(INFINITY, x);
    /* Beside this number, a double has room for just the digits that are kept. */
    const double large = power_of_two(exponent + 53 - digits);
    const double sum = fabs(x) + large;
    const double rounded = sum - large;
    return copysign(rounded >= power_of_two(max_exponent + 1) ? INFINITY : rounded, x);
}

union scalar scalar_narrow(enum dtype type, union scalar x)
{
    if (type == TYPE_F32)
        return (union scalar){.f = (float)x.f};
    if (type == TYPE_F16)
        return (union scalar){.f = round_to_format(x.f, 11, 15)};
    if (type == TYPE_BF16)
        return (union scalar){.f = round_to_format(x.f, 8, 127)};
    if (type == TYPE_BOOL)
        return (union scalar){.i = x.i != 0};
    if (dtype_size(type) == 8)
        return x;
    const int64_t range = INT64_C(1) << (8 * dtype_size(type));
    const int64_t low_bits = x.i & (range - 1);
    return (union scalar){.i = low_bits > dtype_highest(type).i ? low_bits - range : low_bits};
}

static union scalar saturate(enum dtype to, double x)
{
    if (isnan(x))
        return (union scalar){.i = 0};
    if (x <= (double)dtype_lowest(to).i)
        return dtype_lowest(to);
    if (x >= (double)(uint64_t)dtype_highest(to).i)
        return dtype_highest(to);
    return (union scalar){.i = to == TYPE_U64 ? (int64_t)(uint64_t)x : (int64_t)x};
}

static double integer_to_float(enum dtype to, enum dtype from, int64_t x)
{
    /* Going through a double would round a large integer twice. */
    if (to != TYPE_F64)
        return from == TYPE_U64 ? (float)(uint64_t)x : (float)x;
    return from == TYPE_U64 ? (double)(uint64_t)x : (double)x;
}

union scalar scalar_cast(enum dtype to, enum dtype from, union scalar x)
{
    if (dtype_is_float(from) && to == TYPE_BOOL)
        return (union scalar){.i = x.f != 0};
    if (dtype_is_float(from) && !dtype_is_float(to))
        return saturate(to, x.f);
    if (!dtype_is_float(from) && dtype_is_float(to))
        x.f = integer_to_float(to, from, x.i);
    return scalar_narrow(to, x);
}

static double decode_f16(uint16_t bits)
{
    const int exponent = bits >> 10 & 31;
    const int fraction = bits & 1023;
    double magnitude = ldexp(fraction + 1024, exponent - 25);
    if (exponent == 0)
        magnitude = ldexp(fraction, -24);
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static uint16_t encode_f16(double x)
{
    const int sign = signbit(x) ? 0x8000 : 0;
    if (!isfinite(x))
        return (uint16_t)(sign | (isnan(x) ? 0x7e00 : 0x7c00));
    const int exponent = exponent_at_least(x, -14);
    return (uint16_t)(sign |
                      (((exponent + 14) << 10) + (int)(fabs(x) * power_of_two(10 - exponent))));
}

static double decode_bf16(uint16_t bits)
{
    const uint32_t wide = (uint32_t)bits << 16;
    float x;
    memcpy(&x, &wide, sizeof x);
    return x;
}

static uint16_t encode_bf16(double x)
{
    const float single = (float)x;
    uint32_t wide;
    memcpy(&wide, &single, sizeof wide);
    return (uint16_t)(wide >> 16);
}

union scalar scalar_load(enum dtype type, const void *data, int64_t position)
{
    union scalar x = {0};
    if (type == TYPE_F32)
        x.f = ((const float *)data)[position];
    else if (type == TYPE_F16)
        x.f = decode_f16(((const uint16_t *)data)[position]);
    else if (type == TYPE_BF16)
        x.f = decode_bf16(((const uint16_t *)data)[position]);
    else
        memcpy(&x, (const char *)data + (size_t)position * dtype_size(type), dtype_size(type));
    return dtype_is_float(type) ? x : scalar_narrow(type, x);
}

void scalar_store(enum dtype type, void *data, int64_t position, union scalar x)
{
    if (type == TYPE_F32)
        ((float *)data)[position] = (float)x.f;
    else if (type == TYPE_F16)
        ((uint16_t *)data)[position] = encode_f16(scalar_narrow(type, x).f);
    else if (type == TYPE_BF16)
        ((uint16_t *)data)[position] = encode_bf16(scalar_narrow(type, x).f);
    else /* The host is little-endian, so a narrow integer is the scalar's first bytes. */
        memcpy((char *)data + (size_t)position * dtype_size(type), &x, dtype_size(type));
}
