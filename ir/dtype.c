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
    const char *numpy_name;
    int bits;
    enum family family;
    struct float_format format;
} types[TYPE_COUNT] = {
    [TYPE_INDEX] = {"index", "index", 64, SIGNED, {0}},
    [TYPE_BOOL] = {"bool", "bool", 8, UNSIGNED, {0}},
    [TYPE_I8] = {"i8", "int8", 8, SIGNED, {0}},
    [TYPE_I16] = {"i16", "int16", 16, SIGNED, {0}},
    [TYPE_I32] = {"i32", "int32", 32, SIGNED, {0}},
    [TYPE_I64] = {"i64", "int64", 64, SIGNED, {0}},
    [TYPE_U8] = {"u8", "uint8", 8, UNSIGNED, {0}},
    [TYPE_U16] = {"u16", "uint16", 16, UNSIGNED, {0}},
    [TYPE_U32] = {"u32", "uint32", 32, UNSIGNED, {0}},
    [TYPE_U64] = {"u64", "uint64", 64, UNSIGNED, {0}},
    [TYPE_F16] = {"f16", "float16", 16, FLOAT, {10, 15, 0x7bff, 65504, SPECIALS_IEEE}},
    [TYPE_BF16] = {"bf16", "bfloat16", 16, FLOAT, {7, 127, 0x7f7f, 0x1.fep127, SPECIALS_IEEE}},
    [TYPE_F32] = {"f32", "float32", 32, FLOAT, {0}},
    [TYPE_F64] = {"f64", "float64", 64, FLOAT, {0}},
    [TYPE_F8E4M3FN] = {"f8e4m3fn", "float8_e4m3fn", 8, FLOAT, {3, 7, 0x7e, 448, SPECIALS_NAN}},
    [TYPE_F8E4M3FNUZ] =
        {"f8e4m3fnuz", "float8_e4m3fnuz", 8, FLOAT, {3, 8, 0x7f, 240, SPECIALS_UNSIGNED_ZERO}},
    [TYPE_F8E5M2] = {"f8e5m2", "float8_e5m2", 8, FLOAT, {2, 15, 0x7b, 57344, SPECIALS_IEEE}},
    [TYPE_F8E5M2FNUZ] =
        {"f8e5m2fnuz", "float8_e5m2fnuz", 8, FLOAT, {2, 16, 0x7f, 57344, SPECIALS_UNSIGNED_ZERO}},
    [TYPE_F8E8M0] =
        {"f8e8m0", "float8_e8m0fnu", 8, FLOAT, {0, 127, 0xfe, 0x1p127, SPECIALS_POWERS}},
    [TYPE_F4E2M1] = {"f4e2m1", "float4_e2m1fn", 4, FLOAT, {1, 1, 0x7, 6, SPECIALS_NONE}},
    [TYPE_I4] = {"i4", "int4", 4, SIGNED, {0}},
    [TYPE_U4] = {"u4", "uint4", 4, UNSIGNED, {0}},
    [TYPE_I2] = {"i2", "int2", 2, SIGNED, {0}},
    [TYPE_U2] = {"u2", "uint2", 2, UNSIGNED, {0}},
    [TYPE_F6E2M3] = {"f6e2m3", "float6_e2m3fn", 6, FLOAT, {3, 1, 0x1f, 7.5, SPECIALS_NONE}},
    [TYPE_F6E3M2] = {"f6e3m2", "float6_e3m2fn", 6, FLOAT, {2, 3, 0x1f, 28, SPECIALS_NONE}},
};

const char *dtype_name(enum dtype type)
{
    return types[type].name;
}

const char *dtype_numpy_name(enum dtype type)
{
    return types[type].numpy_name;
}

size_t dtype_size(enum dtype type)
{
    return (size_t)(types[type].bits + 7) / 8;
}

int dtype_bits(enum dtype type)
{
    return types[type].bits;
}

bool dtype_is_float(enum dtype type)
{
    return types[type].family == FLOAT;
}

bool dtype_is_unsigned(enum dtype type)
{
    return types[type].family == UNSIGNED;
}

bool dtype_is_byte(enum dtype type)
{
    return type == TYPE_U8 || type == TYPE_I8;
}

const struct float_format *dtype_format(enum dtype type)
{
    return &types[type].format;
}

bool dtype_holds(enum dtype wide, enum dtype narrow)
{
    if (narrow == TYPE_F8E8M0 && wide == TYPE_F16)
        return false;
    return dtype_size(narrow) < dtype_size(wide);
}

static bool is_narrow_float(enum dtype type)
{
    return dtype_is_float(type) && dtype_bits(type) < 32;
}

enum dtype dtype_for_arithmetic(enum dtype type)
{
    if (is_narrow_float(type))
        return TYPE_F32;
    if (dtype_bits(type) < 8)
        return dtype_is_unsigned(type) ? TYPE_U8 : TYPE_I8;
    return type;
}

union scalar dtype_highest(enum dtype type)
{
    const struct float_format *format = dtype_format(type);
    if (dtype_is_float(type))
        return (union scalar){.f = format->specials == SPECIALS_IEEE ? INFINITY : format->largest};
    if (type == TYPE_BOOL)
        return (union scalar){.i = 1};
    const int unused_bits = 64 - dtype_bits(type) + !dtype_is_unsigned(type);
    return (union scalar){.i = (int64_t)(UINT64_MAX >> unused_bits)};
}

union scalar dtype_lowest(enum dtype type)
{
    if (dtype_is_float(type))
        return (union scalar){.f = type == TYPE_F8E8M0 ? 0x1p-127 : -dtype_highest(type).f};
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

static double round_to_power(double x)
{
    const int exponent = exponent_at_least(x, -127);
    const int rounded = exponent + (exponent < 128 && fabs(x) >= 1.5 * power_of_two(exponent));
    return rounded > 127 ? NAN : power_of_two(rounded);
}

static double beyond_range(const struct float_format *format, double x)
{
    if (format->specials == SPECIALS_NONE)
        return isnan(x) ? -0.0 : copysign(format->largest, x);
    if (format->specials == SPECIALS_IEEE)
        return isnan(x) ? x : copysign(INFINITY, x);
    return copysign(NAN, x);
}

static double round_to_format(const struct float_format *format, double x)
{
    if (format->specials == SPECIALS_POWERS)
        return round_to_power(x);
    const int exponent = exponent_at_least(x, 1 - format->bias);
    if (exponent > 127)
        return beyond_range(format, x);
    /* Beside this number, a double has room for just the digits that are kept. */
    const double large = power_of_two(exponent + 52 - format->fraction_bits);
    const double sum = fabs(x) + large;
    const double rounded = sum - large;
    if (rounded > format->largest)
        return beyond_range(format, x);
    return rounded == 0 && format->specials == SPECIALS_UNSIGNED_ZERO ? 0 : copysign(rounded, x);
}

union scalar scalar_narrow(enum dtype type, union scalar x)
{
    if (type == TYPE_F32)
        return (union scalar){.f = (float)x.f};
    if (dtype_bits(type) == 64)
        return x;
    if (dtype_is_float(type))
        return (union scalar){.f = round_to_format(dtype_format(type), x.f)};
    if (type == TYPE_BOOL)
        return (union scalar){.i = x.i != 0};
    const int64_t range = INT64_C(1) << dtype_bits(type);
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

/* A NaN keeps its payload, so that moving an element changes none of its bits. */
static double decode(enum dtype type, uint32_t code)
{
    const struct float_format *format = dtype_format(type);
    if (format->specials == SPECIALS_POWERS)
        return code > format->largest_code ? NAN : power_of_two((int)code - format->bias);
    const uint32_t sign = UINT32_C(1) << (dtype_bits(type) - 1);
    if (format->specials == SPECIALS_UNSIGNED_ZERO && code == sign)
        return NAN;
    const int64_t rest = code & (sign - 1);
    const int64_t aligned = rest << (52 - format->fraction_bits);
    union scalar x = {.i = aligned + ((int64_t)(1023 - format->bias) << 52)};
    if (rest > format->largest_code)
        x.i = aligned | INT64_C(0x7ff) << 52;
    else if (rest >> format->fraction_bits == 0)
        x.f = (double)rest * power_of_two(1 - format->bias - format->fraction_bits);
    return code & sign ? -x.f : x.f;
}

static uint32_t encode_magnitude(const struct float_format *format, double x, uint32_t mask)
{
    if (isfinite(x)) {
        const int exponent = exponent_at_least(x, 1 - format->bias);
        return ((uint32_t)(exponent + format->bias - 1) << format->fraction_bits) +
               (uint32_t)(fabs(x) * power_of_two(format->fraction_bits - exponent));
    }
    if (format->specials == SPECIALS_NAN)
        return mask;
    const uint32_t top =
        (uint32_t)((union scalar){.f = x}.i >> (52 - format->fraction_bits)) & mask;
    return isnan(x) && top == format->largest_code + 1 ? top + 1 : top;
}

static uint32_t encode(enum dtype type, double unrounded)
{
    const struct float_format *format = dtype_format(type);
    const double x = round_to_format(format, unrounded);
    if (format->specials == SPECIALS_POWERS)
        return isnan(x) ? format->largest_code + 1 : (uint32_t)(ilogb(x) + format->bias);
    const uint32_t sign = UINT32_C(1) << (dtype_bits(type) - 1);
    if (format->specials == SPECIALS_UNSIGNED_ZERO && isnan(x))
        return sign;
    return (signbit(x) ? sign : 0) | encode_magnitude(format, x, sign - 1);
}

/* The host is little-endian, so a narrow element is the scalar's first bytes. */
union scalar scalar_load(enum dtype type, const void *data, int64_t position)
{
    if (type == TYPE_F32)
        return (union scalar){.f = ((const float *)data)[position]};
    union scalar x = {0};
    if (dtype_size(type) == 1)
        x.i = ((const uint8_t *)data)[position];
    else if (dtype_size(type) == 2)
        x.i = ((const uint16_t *)data)[position];
    else
        memcpy(&x, (const char *)data + (size_t)position * dtype_size(type), dtype_size(type));
    if (is_narrow_float(type))
        return (union scalar){.f = decode(type, (uint32_t)x.i)};
    return scalar_narrow(type, x);
}

void scalar_store(enum dtype type, void *data, int64_t position, union scalar x)
{
    if (is_narrow_float(type))
        x.i = encode(type, x.f);
    if (type == TYPE_F32)
        ((float *)data)[position] = (float)x.f;
    else if (dtype_size(type) == 1)
        ((uint8_t *)data)[position] = (uint8_t)x.i;
    else if (dtype_size(type) == 2)
        ((uint16_t *)data)[position] = (uint16_t)x.i;
    else
        memcpy((char *)data + (size_t)position * dtype_size(type), &x, dtype_size(type));
}

union scalar scalar_load_packed(enum dtype type, const void *data, int64_t position)
{
    const int bits = dtype_bits(type);
    if (bits >= 8)
        return scalar_load(type, data, position);
    const uint8_t *byte = (const uint8_t *)data + position * bits / 8;
    const int shift = (int)(position * bits % 8);
    const int word = byte[0] | (shift + bits > 8 ? byte[1] << 8 : 0);
    const uint8_t element = (uint8_t)(word >> shift & ((1 << bits) - 1));
    return scalar_load(type, &element, 0);
}

void scalar_store_packed(enum dtype type, void *data, int64_t position, union scalar x)
{
    const int bits = dtype_bits(type);
    if (bits >= 8) {
        scalar_store(type, data, position, x);
        return;
    }
    uint8_t element = 0;
    scalar_store(type, &element, 0, x);
    uint8_t *byte = (uint8_t *)data + position * bits / 8;
    const int shift = (int)(position * bits % 8);
    const int mask = ((1 << bits) - 1) << shift;
    for (int i = 0; 8 * i < shift + bits; i++)
        byte[i] = (uint8_t)((byte[i] & ~(mask >> 8 * i)) | (element << shift & mask) >> 8 * i);
}
