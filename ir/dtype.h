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
    TYPE_COUNT
};

/* `f` for float types, already rounded to the type; else `i`, with u64 as its bit pattern. */
union scalar {
    int64_t i;
    double f;
};

const char *dtype_name(enum dtype type);
size_t dtype_size(enum dtype type);
bool dtype_is_float(enum dtype type);
/* True for bool too. */
bool dtype_is_unsigned(enum dtype type);
/* The type that arithmetic happens in: f32 for the narrower floats, else the type itself. */
enum dtype dtype_for_arithmetic(enum dtype type);
/* The infinities for floats. */
union scalar dtype_lowest(enum dtype type);
union scalar dtype_highest(enum dtype type);

/* Rounds a float to nearest even, or wraps an integer, into the type. */
union scalar scalar_narrow(enum dtype type, union scalar x);
/* Float to integer truncates and saturates, with NaN as 0; anything to bool is `x != 0`. */
union scalar scalar_cast(enum dtype to, enum dtype from, union scalar x);
union scalar scalar_load(enum dtype type, const void *data, int64_t position);
void scalar_store(enum dtype type, void *data, int64_t position, union scalar x);

#endif
