/* What the files that write kernel source share. */
#ifndef CODEGEN_SOURCE_INTERNAL_H
#define CODEGEN_SOURCE_INTERNAL_H

#include "codegen/source/kernel.h"
#include "ir/expr_map.h"

/* Variables below this number belong to nodes, and those above to templates. */
enum {
    LANE_NUMBER = MAX_AXES
};

enum precedence {
    BINDS_LOOSELY,
    BINDS_AS_SUM,
    BINDS_AS_PRODUCT,
    BINDS_TIGHTLY
};

/* C text for an expression, and the outermost scope in which it is valid. */
struct code {
    const char *text;
    enum precedence precedence;
    int depth;
};

struct scope {
    int serial;
    struct writer text; /* with its opening line, but without the scope that is open in it */
};

struct known_code {
    struct code code;
    int serial; /* of the scope at the code's depth when it was written */
};

struct c_register {
    const struct value *value;
    const char *text;
};

struct kernel {
    struct graph *g;
    struct arena arena;
    const int64_t *largest_sizes;
    struct launch *launch;
    struct writer declarations;
    LIST(struct scope) scopes;
    expr tiles_address; /* or NULL */
    bool overlaps_loads;
    bool allows_unaligned_vectors;
    int scopes_opened;
    int variables;
    int temporaries;
    LIST(struct c_register) registers;
    struct writer functions; /* the definitions of those that it calls */
    LIST(const char *) function_names;
    LIST(int) watches; /* the faults of emit_overflow_watch() */
    int first_check;   /* 1 + the fault of the first bounds check that it makes, or 0 */
    LIST(struct known_code) known;
    struct expr_map known_at; /* from an expression to 1 + the position of its latest code */
};

/* In kernel.c. */
const struct code *recall(const struct kernel *k, expr e);
struct code remember(struct kernel *k, expr e, struct code code);
/* Writes `const type name = text;` in the scope at `depth`. */
struct code define(struct kernel *k, int depth, const char *type, const char *text);
const char *new_temporary(struct kernel *k, const char *type);

/* In signature.c. */
const char *tensor_parameter(struct kernel *k, const struct value *value, bool is_written);
const char *fault_parameter(struct kernel *k);
const char *fault_argument(struct kernel *k, int fault);
void write_signature(struct kernel *k, struct writer *w);

/* In emit.c. */
/* The C variable, if the value is one of kernel_register(); else NULL. */
const char *register_text(const struct kernel *k, const struct value *value);
int lane_count(expr lane);
struct code emit_code(struct kernel *k, expr e);
/* The code's text, in brackets unless it binds at least that tightly. */
const char *as_operand(struct kernel *k, struct code code, enum precedence least);
/* The C type of one element of `e`. */
const char *type_of(struct kernel *k, expr e);
/* The innermost scope if `e` reads memory, else the deepest of its operands'. */
int scope_for(const struct kernel *k, expr e, const struct code *operands, int count);

/* In emit_index.c. Returns false for operators that have no special form on indices. */
bool emit_index_operator(struct kernel *k, expr e, struct code *code);

/* In index_width.c. Whether an index needs 64 bits. */
bool is_long_index(struct kernel *k, expr e);

/* In syntax.c. */
const char *register_type(struct kernel *k, enum dtype type);
const char *memory_type(struct kernel *k, enum dtype type);
/* What follows the name of a type or function for vectors of that width. */
const char *width_suffix(struct kernel *k, int width);
const char *literal(struct kernel *k, expr e);
/* Operands bind tightly and may be repeated. `b` is NULL for unary operators. */
const char *operator_text(struct kernel *k, enum expr_op op, enum dtype type, const char *a,
                          const char *b);
const char *cast_text(struct kernel *k, enum dtype to, enum dtype from, const char *a);
/* For vectors, which are of float or, for every integer type, of int. */
bool has_integer_vector_operator(enum expr_op op);
const char *integer_vector_text(struct kernel *k, enum expr_op op, enum dtype type, int width,
                                const char *a, const char *b);
const char *vector_cast_text(struct kernel *k, enum dtype to, enum dtype from, int width,
                             const char *a);
const char *bitcast_text(struct kernel *k, enum dtype to, enum dtype from, const char *a);

/* In functions.c. Returns the name, and on first use has `write` define that function ahead of the
 * kernel. `variety` is passed on; it is a width or a type. */
typedef void (*function_writer)(struct kernel *k, struct writer *w, int variety);
const char *use_function(struct kernel *k, const char *name, function_writer write, int variety);
enum helper {
    HELPER_REPORT,
    HELPER_CHECKED,
    HELPER_LESS_LONG,
    HELPER_ROUND_TO_ODD
};
const char *use_helper(struct kernel *k, enum helper helper);
/* Whether a register holds the type as a float, and memory as bits. */
bool is_encoded(enum dtype type);
const char *decode_text(struct kernel *k, enum dtype type, const char *stored);
const char *encode_text(struct kernel *k, enum dtype type, const char *a);

/* In halves.c. These use the device's own conversions, which may change a NaN's payload. */
const char *packed_halves_type(struct kernel *k, int width);
const char *widen_text(struct kernel *k, int width, const char *packed);
const char *narrow_text(struct kernel *k, int width, const char *floats);

/* In bytes.c. A vector's bytes are packed in uints, and its width is a multiple of four. */
bool fills_words_with_bytes(enum dtype type, expr lane);
const char *widen_bytes_text(struct kernel *k, enum dtype type, int width, const char *words);
/* Keeps the low byte of each int. */
const char *narrow_bytes_text(struct kernel *k, int width, const char *ints);
/* Rounds to even, and saturates. A NaN gives 0 as a u8, and either 0 or -128 as an i8. */
const char *round_bytes_text(struct kernel *k, enum dtype type, int width, const char *floats);

/* In packed.c. Packs a byte that is a rounded float, in few instructions. NULL for other bytes. */
const char *emit_rounded_bytes(struct kernel *k, expr byte, expr lane);

/* In division.c. These are correctly rounded, for floats. */
const char *exact_quotient_text(struct kernel *k, int width, const char *a, const char *b);
const char *exact_root_text(struct kernel *k, int width, const char *a);

/* In overflow.c. */
/* Ends the body with the watches' tests. Their variables go in `opening`. */
void report_overflows(struct kernel *k, struct writer *opening);

#endif
