/* Scopes, variables and the record of what has been computed. */
#include "codegen/source/internal.h"

#include <string.h>

static struct writer *current_text(struct kernel *k)
{
    return &k->scopes.items[k->scopes.count - 1].text;
}

static void push_scope(struct kernel *k)
{
    const struct scope scope = {++k->scopes_opened, {.arena = &k->arena, .depth = k->scopes.count}};
    list_push(&k->arena, &k->scopes, scope);
}

struct kernel *kernel_begin(struct graph *g, const char *kind, const int64_t *largest_sizes)
{
    struct kernel *k = arena_alloc(g->arena, sizeof *k);
    k->g = g;
    k->arena.heap = g->arena->heap;
    k->largest_sizes = largest_sizes;
    k->launch = arena_alloc(g->arena, sizeof *k->launch);
    k->launch->kind = kind;
    k->launch->attribute = "";
    k->launch->functions = "";
    k->declarations = (struct writer){.arena = &k->arena, .depth = 1};
    k->functions.arena = k->known_at.arena = &k->arena;
    push_scope(k);
    current_text(k)->depth++;
    return k;
}

void kernel_allow_unaligned_vectors(struct kernel *k)
{
    k->allows_unaligned_vectors = true;
}

void kernel_overlap_loads(struct kernel *k)
{
    k->overlaps_loads = true;
}

struct launch *kernel_finish(struct kernel *k)
{
    kernel_close_to(k, 0);
    struct writer signature = {.arena = &k->arena};
    struct writer opening = {.arena = &k->arena, .depth = 1};
    report_overflows(k, &opening);
    write_signature(k, &signature);
    if (k->launch->needs_double)
        kernel_definitions(k, "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n");
    kernel_definitions(k, writer_text(&k->functions));
    k->launch->parameter_text = arena_printf(k->g->arena, "%s", writer_text(&signature));
    k->launch->definition = arena_printf(k->g->arena, "(%s)\n{\n%s%s%s}\n", writer_text(&signature),
                                         writer_text(&k->declarations), writer_text(&opening),
                                         writer_text(current_text(k)));
    k->launch->body =
        strchr(k->launch->definition, '{') + strlen("{\n") + strlen(writer_text(&k->declarations));
    arena_free(&k->arena);
    return k->launch;
}

const char *kernel_format(struct kernel *k, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = arena_vprintf(&k->arena, format, args);
    va_end(args);
    return text;
}

void kernel_line(struct kernel *k, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    writer_vline(current_text(k), format, args);
    va_end(args);
}

void kernel_barrier(struct kernel *k)
{
    kernel_line(k, "barrier(CLK_LOCAL_MEM_FENCE);");
}

static void write_load_starter(struct kernel *k, struct writer *w, int variety)
{
    (void)k, (void)variety;
    writer_append(w, "void start_loads(void)\n{\n"
                     "#ifdef __AMDGCN__\n"
                     "#if __has_builtin(__builtin_amdgcn_sched_barrier)\n"
                     "    __builtin_amdgcn_sched_barrier(0);\n"
                     "#endif\n#endif\n}\n");
}

void kernel_start_loads(struct kernel *k)
{
    if (k->overlaps_loads)
        kernel_line(k, "%s();", use_function(k, "start_loads", write_load_starter, 0));
}

static void open_scope(struct kernel *k, const char *pragma, const char *opening)
{
    push_scope(k);
    if (pragma)
        kernel_line(k, "#pragma %s", pragma);
    kernel_line(k, "%s {", opening);
    current_text(k)->depth++;
}

void kernel_open(struct kernel *k, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    open_scope(k, NULL, arena_vprintf(&k->arena, format, args));
    va_end(args);
}

void kernel_if(struct kernel *k, expr condition)
{
    if (!expr_is(condition, 1))
        kernel_open(k, "if (%s)", emit_scalar(k, condition));
}

int kernel_depth(const struct kernel *k)
{
    return k->scopes.count - 1;
}

void kernel_close_to(struct kernel *k, int depth)
{
    while (kernel_depth(k) > depth) {
        const char *closed = writer_text(current_text(k));
        k->scopes.count--;
        writer_append(current_text(k), closed);
        kernel_line(k, "}");
    }
}

const struct code *recall(const struct kernel *k, expr e)
{
    const int position = expr_map_get(&k->known_at, e);
    const struct known_code *known = position ? &k->known.items[position - 1] : NULL;
    if (!known || known->code.depth > kernel_depth(k))
        return NULL;
    return k->scopes.items[known->code.depth].serial == known->serial ? &known->code : NULL;
}

struct code remember(struct kernel *k, expr e, struct code code)
{
    const struct known_code known = {code, k->scopes.items[code.depth].serial};
    list_push(&k->arena, &k->known, known);
    expr_map_put(&k->known_at, e, k->known.count);
    return code;
}

const char *new_temporary(struct kernel *k, const char *type)
{
    const bool is_real = type[0] == 'f' || type[0] == 'd';
    return kernel_format(k, "%c%d", is_real ? 'v' : 't', k->temporaries++);
}

struct code define(struct kernel *k, int depth, const char *type, const char *text)
{
    const char *name = new_temporary(k, type);
    writer_line(&k->scopes.items[depth].text, "const %s %s = %s;", type, name, text);
    return (struct code){name, BINDS_TIGHTLY, depth};
}

/* The caller declares `name` in the scope at `depth`. */
static expr new_variable(struct kernel *k, const char *name, expr extent, int depth)
{
    expr variable = expr_var(k->g, LANE_NUMBER + ++k->variables, extent);
    if (variable->op == OP_VAR)
        remember(k, variable, (struct code){name, BINDS_TIGHTLY, depth});
    return variable;
}

static const char *unique_name(struct kernel *k, const char *name)
{
    return kernel_format(k, "%s%d", name, k->temporaries++);
}

expr kernel_independent_items(struct kernel *k, expr items, int wished_group_size)
{
    k->launch->items = items;
    k->launch->group_size = wished_group_size;
    k->launch->any_group_size = true;
    const char *limit = emit_scalar(k, items);
    writer_line(&k->declarations, "const %s item = get_global_id(0);",
                type_of(k, expr_offset(k->g, items, wished_group_size)));
    kernel_line(k, "if (item >= %s)", limit);
    kernel_line(k, "    return;");
    return new_variable(k, "item", items, 0);
}

void kernel_groups(struct kernel *k, expr groups, int group_size, expr *group, expr *item)
{
    k->launch->items = expr_scale(k->g, groups, group_size);
    k->launch->group_size = group_size;
    kernel_attribute(k, kernel_format(k, "reqd_work_group_size(%d, 1, 1)", group_size));
    writer_line(&k->declarations, "const %s group = get_group_id(0);", type_of(k, groups));
    writer_line(&k->declarations, "const int item = get_local_id(0);");
    *group = new_variable(k, "group", groups, 0);
    *item = new_variable(k, "item", expr_index(k->g, group_size), 0);
}

void kernel_local_array(struct kernel *k, enum dtype type, int width, const char *name, int count)
{
    const char *element = type == TYPE_BOOL ? "uchar" : kernel_type(k, type, kernel_lane(k, width));
    struct arena *arena = k->g->arena;
    const struct local_array array = {arena_printf(arena, "%s", element),
                                      arena_printf(arena, "%s", name),
                                      count * width * (int)dtype_size(dtype_for_arithmetic(type))};
    writer_line(&k->declarations, "local %s %s[%d];", element, name, count);
    list_push(arena, &k->launch->local_arrays, array);
    k->launch->local_bytes += array.bytes;
}

void kernel_tiles(struct kernel *k, const char *declaration, int bytes)
{
    writer_line(&k->declarations, "%s", declaration);
    k->launch->tile_bytes = bytes;
    k->tiles_address = new_variable(k, "tiles_at", expr_index(k->g, 1 << 18), 0);
}

/* The base is a term like the others, and so leaves loops with them. Adding it last instead would
 * cost arithmetic in the main loop. */
const char *emit_tiles_address(struct kernel *k, expr offset)
{
    return emit_scalar(k, k->tiles_address ? expr_add(k->g, k->tiles_address, offset) : offset);
}

void kernel_definitions(struct kernel *k, const char *text)
{
    k->launch->functions = arena_printf(k->g->arena, "%s%s", k->launch->functions, text);
}

void kernel_attribute(struct kernel *k, const char *text)
{
    k->launch->attribute =
        arena_printf(k->g->arena, "%s__attribute__((%s))\n", k->launch->attribute, text);
}

void kernel_updates(struct kernel *k, const struct value *value)
{
    tensor_parameter(k, value, true);
}

static expr open_loop(struct kernel *k, const char *pragma, const char *name, expr first,
                      expr extent, int step)
{
    name = unique_name(k, name);
    const char *type = type_of(k, expr_offset(k->g, extent, step - 1));
    const char *start = emit_scalar(k, first);
    const char *limit = emit_scalar(k, extent);
    const char *advance = step == 1 ? "++" : kernel_format(k, " += %d", step);
    open_scope(k, pragma,
               kernel_format(k, "for (%s %s = %s; %s < %s; %s%s)", type, name, start, name, limit,
                             name, advance));
    return new_variable(k, name, extent, kernel_depth(k));
}

expr kernel_loop(struct kernel *k, const char *name, expr extent)
{
    expr zero = expr_index(k->g, 0);
    return expr_is(extent, 1) ? zero : open_loop(k, NULL, name, zero, extent, 1);
}

expr kernel_partly_unrolled_loop(struct kernel *k, const char *name, int extent, int most)
{
    expr zero = expr_index(k->g, 0);
    const char *pragma = extent <= most ? "unroll" : kernel_format(k, "unroll %d", most);
    return extent == 1 ? zero : open_loop(k, pragma, name, zero, expr_index(k->g, extent), 1);
}

expr kernel_unrolled_loop(struct kernel *k, const char *name, int extent)
{
    return kernel_partly_unrolled_loop(k, name, extent, extent);
}

expr kernel_short_loop(struct kernel *k, const char *name, int extent, bool unrolls)
{
    return kernel_partly_unrolled_loop(k, name, extent, unrolls ? extent : 1);
}

expr kernel_strided_loop(struct kernel *k, const char *name, expr first, expr extent, int step)
{
    return open_loop(k, NULL, name, first, extent, step);
}

static expr name_in_scope(struct kernel *k, const char *name, struct code code, expr extent,
                          int depth)
{
    name = unique_name(k, name);
    if (!expr_is(extent, 1))
        writer_line(&k->scopes.items[depth].text, "const %s %s = %s;", type_of(k, extent), name,
                    code.text);
    return new_variable(k, name, extent, depth);
}

expr kernel_name(struct kernel *k, const char *name, expr x, expr extent)
{
    if (x->op == OP_CONST || (x->op == OP_VAR && x->extent == extent))
        return x;
    const struct code code = emit_code(k, x);
    return name_in_scope(k, name, code, extent, code.depth);
}

void kernel_bind(struct kernel *k, const char *name, expr variable, expr x)
{
    remember(k, variable, emit_code(k, kernel_name(k, name, x, variable->extent)));
}

expr kernel_guard(struct kernel *k, const char *name, expr x, expr extent)
{
    expr is_inside = expr_less(k->g, x, extent);
    if (expr_is(is_inside, 1))
        return x;
    const struct code code = emit_code(k, x);
    kernel_open(k, "if (%s)", emit_scalar(k, is_inside));
    return name_in_scope(k, name, code, extent, kernel_depth(k));
}

expr kernel_clamp(struct kernel *k, const char *name, expr x, expr extent)
{
    expr clamped = expr_min(k->g, x, expr_offset(k->g, extent, -1));
    return clamped == x ? x : kernel_name(k, name, clamped, extent);
}

expr kernel_variable(struct kernel *k, const char *name, expr extent)
{
    return new_variable(k, name, extent, kernel_depth(k));
}

expr lane_variable(struct graph *g, int width)
{
    return expr_var(g, LANE_NUMBER, expr_index(g, width));
}

expr kernel_lane(struct kernel *k, int width)
{
    return lane_variable(k->g, width);
}

expr kernel_register(struct kernel *k, const char *text, enum dtype type, expr lane)
{
    const struct shape shape = {lane->op == OP_VAR, {lane->extent}};
    struct value *value = graph_add_value(k->g, type, &shape);
    list_push(&k->arena, &k->registers, ((struct c_register){value, text}));
    return expr_load(k->g, value, &lane);
}
