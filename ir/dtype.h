/* Element types, and single elements of them. */
#ifndef IR_DTYPE_H
#define IR_DTYPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum dtype {
    /* Sizes and positions: exact integers that never wrap. No tensor holds them. */
    TYPE_INDEX,
    TYPE_BOOL,
    TYPE_I8,
    TYPE_I16,
    TYPE_I32,
    TYPE_I64,
    TYPE_U8,
    TYPE_U16,
    TYPE_U32,
    TYPE_U64,
    TYPE_F16,
    TYPE_BF16,
    TYPE_F32,
    TYPE_F64,
    /* For storage only. Each element of a value takes a whole byte. */
    TYPE_F8E4M3FN,
    TYPE_F8E4M3FNUZ,
    TYPE_F8E5M2,
    TYPE_F8E5M2FNUZ,
    TYPE_F8E8M0,
    TYPE_F4E2M1,
    TYPE_I4,
    TYPE_U4,
    TYPE_I2,
    TYPE_U2,
    TYPE_F6E2M3,
    TYPE_F6E3M2,
    TYPE_COUNT
};

/* `f` for float types, already rounded to the type; else `i`, with u64 as its bit pattern. */
union scalar {
    int64_t i;
    double f;
};

/* What a float format has besides numbers, and so what becomes of a value that is too large. */
enum float_specials {
    SPECIALS_IEEE,          /* infinities and NaNs; it becomes infinite */
    SPECIALS_NAN,           /* a NaN of each sign; it becomes NaN */
    SPECIALS_UNSIGNED_ZERO, /* one NaN, in the place of -0; it becomes NaN */
    SPECIALS_NONE,          /* it becomes the largest number, and NaN becomes -0 */
    SPECIALS_POWERS         /* no sign, fraction or zero, and one NaN; it becomes NaN */
};

struct float_format {
    int fraction_bits;
    int bias;
    uint32_t largest_code; /* the bits of the largest finite number */
    double largest;
    enum float_specials specials;
};

const char *dtype_name(enum dtype type);
/* The name in NumPy and ml_dtypes, such as "float32", which messages to users give. */
const char *dtype_numpy_name(enum dtype type);
size_t dtype_size(enum dtype type);
/* Less than 8 for the types that files and the C API pack into a stream of bits. */
int dtype_bits(enum dtype type);
bool dtype_is_float(enum dtype type);
/* True for bool too. */
bool dtype_is_unsigned(enum dtype type);
/* U8 or I8. */
bool dtype_is_byte(enum dtype type);
/* Of a float type narrower than f32. */
const struct float_format *dtype_format(enum dtype type);
/* Whether the float type `wide` has every value of the float type `narrow`. */
bool dtype_holds(enum dtype wide, enum dtype narrow);
/* The type that arithmetic happens in: f32 for the narrower floats, i8 or u8 for the narrower
 * integers, else the type itself. */
enum dtype dtype_for_arithmetic(enum dtype type);
/* The infinities, for the floats that have them. */
union scalar dtype_lowest(enum dtype type);
union scalar dtype_highest(enum dtype type);

/* Rounds a float to nearest even, or wraps an integer, into the type. f8e8m0 takes the power of
 * two nearest to the magnitude, and rounds ties up. */
union scalar scalar_narrow(enum dtype type, union scalar x);
/* Float to integer truncates and saturates, with NaN as 0; anything to bool is `x != 0`. */
union scalar scalar_cast(enum dtype to, enum dtype from, union scalar x);
union scalar scalar_load(enum dtype type, const void *data, int64_t position);
void scalar_store(enum dtype type, void *data, int64_t position, union scalar x);
/* The same for data as files and the C API hold it: sub-byte types fill low bits first. */
union scalar scalar_load_packed(enum dtype type, const void *data, int64_t position);
void scalar_store_packed(enum dtype type, void *data, int64_t position, union scalar x);

#endif
