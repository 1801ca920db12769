/* Writes one OpenCL C kernel. Templates write the loops; expressions write themselves.
 *
 * The text is a stack of open scopes. Index arithmetic is placed in the outermost scope that knows
 * its variables, so addresses and guards leave loops by themselves, and whatever has been computed
 * in an open scope is reused. */
#ifndef CODEGEN_SOURCE_KERNEL_H
#define CODEGEN_SOURCE_KERNEL_H

#include "base/writer.h"
#include "ir/graph.h"

enum flag {
    FAULT_FLAG,
    COUNTER_FLAG, /* a buffer for the groups of a chain */
    TICKETS_FLAG  /* an int: whether they draw tickets */
};

/* A tensor, a number that the host computes, or (with neither) a flag. */
struct parameter {
    const char *name;
    const struct value *value;
    bool is_written;
    expr number;
    bool is_long;
    bool is_fault; /* the number is 1 + a fault to report */
    enum flag flag;
};

struct local_array {
    const char *type;
    const char *name;
    int bytes;
};

/* A finished kernel, and what launching it takes. */
struct launch {
    const char *kind;      /* such as "tiled"; its name starts with this */
    const char *functions; /* those that it calls */
    const char *attribute;
    const char *definition; /* all that follows its name */
    LIST(struct parameter) parameters;
    expr items;
    int group_size;
    bool any_group_size;
    int counter_bytes;
    int local_bytes;
    bool needs_double;
    struct expr_list must_fit_int; /* sizes that its 32-bit indices rely on */

    /* For making it a part of another kernel. */
    const char *parameter_text;
    const char *body; /* what follows the declarations of `group`, `item` and local memory */
    LIST(struct local_array) local_arrays;
    bool is_one_wave; /* its groups are meant to run all at once, so a chain does not slow it */
    int tile_bytes;   /* of local memory that a matrix unit manages */
};

struct kernel;

/* `largest_sizes` are the symbols' sizes up to which indices must not overflow. */
struct kernel *kernel_begin(struct graph *g, const char *kind, const int64_t *largest_sizes);
/* For a compiler that would wait for loads one at a time. Guarded loads that are converted, as
 * halves are, then stay out of branches, and kernel_start_loads() has an effect. */
void kernel_overlap_loads(struct kernel *k);
/* Has floats that lie side by side move as one vector, wherever they start. */
void kernel_allow_unaligned_vectors(struct kernel *k);
/* Closes the scopes that are still open, and frees the kernel. */
struct launch *kernel_finish(struct kernel *k);

/* The two ways to start. Each sets the launch's size, and returns variables for the work-item. */
expr kernel_independent_items(struct kernel *k, expr items, int wished_group_size);
void kernel_groups(struct kernel *k, expr groups, int group_size, expr *group, expr *item);
void kernel_local_array(struct kernel *k, enum dtype type, int width, const char *name, int count);
/* For local memory that a matrix unit declares in its own way: as a pointer, `tiles`, and as the
 * uint that its instructions take for that address, `tiles_at`. */
void kernel_tiles(struct kernel *k, const char *declaration, int bytes);
/* The address of a byte in `tiles`, which is just its offset if that is an ordinary array. */
const char *emit_tiles_address(struct kernel *k, expr offset);
/* Puts functions or macros ahead of the kernel. They need a guard, as kernels share programs. */
void kernel_definitions(struct kernel *k, const char *text);
void kernel_attribute(struct kernel *k, const char *text);
/* The name of a number that the host passes, so that launches that differ in it share a kernel. */
const char *kernel_argument(struct kernel *k, expr number);
/* The same in 64 bits, whatever its typical size. */
const char *kernel_long_argument(struct kernel *k, expr number);
/* Call this first for a tensor that the kernel both loads and stores. */
void kernel_updates(struct kernel *k, const struct value *value);

/* Statements. The strings that these return last until the kernel is finished. */
const char *kernel_format(struct kernel *k, const char *format, ...) PRINTF_LIKE(2, 3);
void kernel_line(struct kernel *k, const char *format, ...) PRINTF_LIKE(2, 3);
void kernel_barrier(struct kernel *k);
/* Keeps the compiler from moving the loads so far down to where they are used. */
void kernel_start_loads(struct kernel *k);
void kernel_open(struct kernel *k, const char *format, ...) PRINTF_LIKE(2, 3);
/* Opens an `if`, unless the condition always holds. */
void kernel_if(struct kernel *k, expr condition);
int kernel_depth(const struct kernel *k);
void kernel_close_to(struct kernel *k, int depth);

/* Variables. Each returns an expression that the simplifier knows to be in 0..extent-1. */
expr kernel_loop(struct kernel *k, const char *name, expr extent);
expr kernel_unrolled_loop(struct kernel *k, const char *name, int extent);
/* Unrolls at most `most` steps at a time. */
expr kernel_partly_unrolled_loop(struct kernel *k, const char *name, int extent, int most);
/* Unrolled wholly, or else not at all, which is quicker to compile. */
expr kernel_short_loop(struct kernel *k, const char *name, int extent, bool unrolls);
expr kernel_strided_loop(struct kernel *k, const char *name, expr first, expr extent, int step);
expr kernel_name(struct kernel *k, const char *name, expr x, expr extent);
/* Gives the value `x` to a variable that expressions have already. */
void kernel_bind(struct kernel *k, const char *name, expr variable, expr x);
/* Both keep `x`, which is not negative, below the extent. A guard opens an `if` and leaves it
 * open; a clamp gives the last index instead. */
expr kernel_guard(struct kernel *k, const char *name, expr x, expr extent);
expr kernel_clamp(struct kernel *k, const char *name, expr x, expr extent);
/* A C variable that the template declared. Call this again after each assignment to it. */
expr kernel_variable(struct kernel *k, const char *name, expr extent);
/* The position within a vector; 0 if the width is 1. */
expr kernel_lane(struct kernel *k, int width);
/* An expression for a C variable that holds one element for each lane. */
expr kernel_register(struct kernel *k, const char *text, enum dtype type, expr lane);

/* Expressions. Each writes the statements that it needs, and returns C text. */
const char *emit_scalar(struct kernel *k, expr e);
/* All lanes of `e` at once. With several, `e` must be f32, f16 or an integer that fits an int. */
const char *emit_vector(struct kernel *k, expr e, expr lane);
void emit_store(struct kernel *k, const struct value *target, expr address, expr element,
                expr lane);
/* For floats that are about to become halves: if a finite one is too large, the kernel reports
 * fault number `fault` - 1 as it ends. Does nothing if that is 0. emit_store() sees to its own. */
void emit_overflow_watch(struct kernel *k, const char *floats, expr lane, int fault);
/* The first packs all lanes of `e` in uints: an f32 rounded to halves, or the low bytes of an i32.
 * The second gives the C type that holds those, and the third widens halves again. A prefetch
 * widens late, since that waits for the load. */
const char *emit_packed(struct kernel *k, expr e, expr lane);
const char *kernel_packed_type(struct kernel *k, enum dtype narrow, expr lane);
const char *emit_widened(struct kernel *k, const char *halves, expr lane);
/* The address of the element that a load reads. */
const char *emit_pointer(struct kernel *k, expr load);
/* The same by row-major offset, which also serves where a constant's load would be a literal. */
const char *emit_address(struct kernel *k, const struct value *tensor, expr address);
/* The vector of floats at a pointer into global memory, which need not be aligned. */
const char *unaligned_vector(struct kernel *k, const char *pointer, int width);
/* variable = variable op term (* factor), for all lanes. */
void emit_accumulate(struct kernel *k, const char *variable, const struct accumulator *a,
                     expr lane);
/* The C type that holds all lanes. */
const char *kernel_type(struct kernel *k, enum dtype type, expr lane);

/* A vector that is one aligned load, widened or not, wherever its guards hold. */
struct guarded_load {
    expr load;
    expr is_inside;
    expr padding; /* the value of every lane where that is false */
};

bool find_guarded_load(struct graph *g, expr vector, expr lane, struct guarded_load *found);
/* Whether the lanes lie side by side. */
bool is_contiguous_vector(struct graph *g, expr address, expr lane);
/* And whether they also start at a multiple of their number. */
bool is_aligned_vector(struct graph *g, expr address, expr lane);
expr lane_variable(struct graph *g, int width);

#endif
