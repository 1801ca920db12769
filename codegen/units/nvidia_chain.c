/* Several kernels as the phases of one. Each group runs one part of one phase, once all the parts
 * of earlier phases have finished.
 *
 * That always ends if groups draw their parts by an atomic ticket, since none then waits for one
 * that has not started. But tickets cost up to a fifth of the time, and are needless where groups
 * start in the order of their numbers. So a group takes the part of its own number until one has
 * waited too long. That abandons the run, and the runtime repeats it, with tickets from then on. */
#include "codegen/units/nvidia.h"

#include "codegen/tile/occupancy.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    GROUP = 256,
    ALIGNMENT = 64, /* of each local array: the widest vector */
    MOST_PARAMETERS = 96,
    MOST_GROUPS = 0xffff / LONGEST_CHAIN /* of a phase, since a ticket has 16 bits */
};

/* The counter buffer holds the count of finished parts, that of tickets, and whether the run is
 * abandoned, each in a cache line of its own. The last part wraps the counts round to 0. */
enum {
    COUNTER_BYTES = 3 * 128
};

static const char counter_instructions[] =
    "#ifndef READ_COUNTER\n"
    "#define TILES_PARAMETER const uint tiles_at, local float4 *const tiles\n"
    "#define TILES_ARGUMENT tiles_at, tiles\n"
    "#define PATIENCE 65536\n"
    "#define MAY_DRAW by_ticket\n"
    "#define READ_COUNTER(order, counter, seen) \\\n"
    "    asm volatile(\"ld.\" order \".gpu.global.u32 %0, [%1];\" : \"=r\"(seen) : \"l\"(counter) "
    ": \"memory\")\n"
    "#define STEP_COUNTER(counter, last) asm volatile( \\\n"
    "    \"red.release.gpu.global.inc.u32 [%0], %1;\" :: \"l\"(counter), \"r\"(last) : "
    "\"memory\")\n"
    "#define DRAW_FROM_COUNTER(counter, last, seen) \\\n"
    "    asm volatile(\"atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;\" \\\n"
    "        : \"=r\"(seen) : \"l\"(counter), \"r\"(last) : \"memory\")\n"
    "#endif\n";

/* The ticket reaches the group through the start of the tiles, so it takes no local memory. Each
 * branch has a barrier before its phase writes there. */
static const char chain_macros[] =
    "#ifndef DRAW_TICKET\n"
    "#define DRAW_TICKET(counter, parts) do { \\\n"
    "    if (item == 0) { \\\n"
    "        if (by_ticket) DRAW_FROM_COUNTER(counter + 32, (parts) - 1, group); \\\n"
    "        *(local int *)tiles = group; \\\n"
    "    } \\\n"
    "    barrier(CLK_LOCAL_MEM_FENCE); \\\n"
    "    group = *(local int *)tiles & 0xffff; } while (0)\n"
    "#define AWAIT_PARTS(counter, count) do { uint finished, polls = 0; \\\n"
    "    do READ_COUNTER(\"relaxed\", counter, finished); \\\n"
    "    while (finished < (count) && (++polls % 256 != 0 || by_ticket || \\\n"
    "                                  !abandons(counter + 64, fault, polls))); \\\n"
    "    READ_COUNTER(\"acquire\", counter, finished); } while (0)\n"
    "bool abandons(volatile global int *is_abandoned, global int *fault, uint polls)\n"
    "{\n"
    "    if (polls < PATIENCE && !*is_abandoned)\n"
    "        return false;\n"
    "    *fault = INT_MAX;\n"
    "    *is_abandoned = 1;\n"
    "    return true;\n"
    "}\n"
    "#endif\n";

/* The most that any phase needs of each kind of local memory. */
struct needs {
    int tile_bytes;
    int array_bytes;
};

struct chain {
    struct graph *g;
    struct launch *launch;
    struct writer functions;
    struct writer body;
};

static int padded_bytes(const struct local_array *array)
{
    return (array->bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static struct needs find_needs(const struct step *steps, int count)
{
    struct needs most = {CHUNK_BYTES, ALIGNMENT};
    for (int i = 0; i < count; i++) {
        const struct launch *launch = steps[i].launch;
        int bytes = 0;
        for (int j = 0; j < launch->local_arrays.count; j++)
            bytes += padded_bytes(&launch->local_arrays.items[j]);
        most.array_bytes = bytes > most.array_bytes ? bytes : most.array_bytes;
        most.tile_bytes =
            launch->tile_bytes > most.tile_bytes ? launch->tile_bytes : most.tile_bytes;
    }
    return most;
}

static expr count_groups(struct graph *g, const struct step *step)
{
    const int size = step->launch->any_group_size ? GROUP : step->launch->group_size;
    return expr_ceil_div(g, step->items, expr_index(g, size));
}

/* Every phase gets the local memory of the largest, which slows down phases of many groups. */
static expr fits(struct graph *g, const struct target *target, const struct step *steps, int count)
{
    const struct matrix_costs *fit = target->gpu->matrix;
    const struct needs needs = find_needs(steps, count);
    const struct footprint group = {fit->chained_registers * GROUP,
                                    needs.tile_bytes + needs.array_bytes};
    const double wave = fit->units.count * floor(room_for(&fit->units, group));
    expr most_groups = expr_index(g, (int64_t)fmin(wave * fit->chained_waves, MOST_GROUPS));
    expr holds = expr_bool(g, wave > 0);
    int parameters = 0;
    for (int i = 0; i < count; i++) {
        const struct launch *launch = steps[i].launch;
        parameters += launch->parameters.count + 1;
        if (parameters > MOST_PARAMETERS || launch->group_size % WARP != 0)
            return expr_bool(g, false);
        holds = expr_and(g, holds, expr_less_equal(g, count_groups(g, &steps[i]), most_groups));
    }
    return holds;
}

/* The chain's own parameter for one of a phase's. */
static const char *pass_on(struct chain *c, struct parameter wanted)
{
    for (int i = 0; i < c->launch->parameters.count; i++) {
        struct parameter *p = &c->launch->parameters.items[i];
        if (p->value == wanted.value && p->number == wanted.number &&
            p->is_long == wanted.is_long && p->flag == wanted.flag) {
            p->is_written |= wanted.is_written;
            return p->name;
        }
    }
    wanted.name = arena_printf(c->g->arena, "p%d", c->launch->parameters.count);
    list_push(c->g->arena, &c->launch->parameters, wanted);
    return wanted.name;
}

static const char *number_text(struct chain *c, expr number)
{
    if (expr_is_const(number))
        return arena_printf(c->g->arena, "%" PRId64, number->min);
    return pass_on(c, (struct parameter){.number = number});
}

static void write_local_arrays(struct writer *w, const struct launch *phase)
{
    int offset = 0;
    for (int i = 0; i < phase->local_arrays.count; i++) {
        const struct local_array *array = &phase->local_arrays.items[i];
        writer_printf(w, "    local %s *const %s = (local %s *)(arrays + %d);\n", array->type,
                      array->name, array->type, offset / ALIGNMENT);
        offset += padded_bytes(array);
    }
}

/* A kernel's body as a function. Gives its name. */
static const char *write_phase(struct chain *c, const struct launch *phase)
{
    struct writer *w = &c->functions;
    const uint64_t hash = XXH3_64bits(phase->definition, strlen(phase->definition));
    const char *name = arena_printf(c->g->arena, "%s_%016" PRIx64, phase->kind, hash);
    if (strstr(writer_text(w), name))
        return name;
    if (!strstr(writer_text(w), phase->functions))
        writer_append(w, phase->functions);
    writer_printf(w, "#ifndef HAVE_%s\n#define HAVE_%s\n", name, name);
    writer_printf(w, "__attribute__((always_inline)) void %s(%s,\n", name, phase->parameter_text);
    writer_printf(w, "    const int group, const int item, local float16 *arrays%s)\n{\n",
                  phase->tile_bytes > 0 ? ", TILES_PARAMETER" : "");
    write_local_arrays(w, phase);
    writer_printf(w, "%s#endif\n", phase->body);
    return name;
}

static void write_call(struct chain *c, const struct launch *phase, const char *first_group)
{
    struct writer *w = &c->body;
    writer_printf(w, "        %s(", write_phase(c, phase));
    for (int i = 0; i < phase->parameters.count; i++)
        writer_printf(w, "%s, ", pass_on(c, phase->parameters.items[i]));
    if (phase->any_group_size)
        writer_printf(w, "0, (group - %s) * %d + item", first_group, GROUP);
    else
        writer_printf(w, "group - %s, item", first_group);
    writer_printf(w, ", arrays%s);\n", phase->tile_bytes > 0 ? ", TILES_ARGUMENT" : "");
    c->launch->needs_double |= phase->needs_double;
}

/* Warps that a phase has no use for leave at once; barriers do not wait for those. */
static void write_branch(struct chain *c, const struct launch *phase, expr first, expr end,
                         const char *counter)
{
    struct writer *w = &c->body;
    const char *first_group = number_text(c, first);
    writer_printf(w, "if (group < %s) {\n", number_text(c, end));
    if (!phase->any_group_size && phase->group_size < GROUP)
        writer_printf(w, "        if (item >= %d)\n            return;\n", phase->group_size);
    if (!expr_is(first, 0))
        writer_printf(w, "        if (item == 0)\n            AWAIT_PARTS(%s, %s);\n", counter,
                      first_group);
    writer_append(w, "        barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);\n");
    write_call(c, phase, first_group);
    writer_append(w, "    }");
}

/* Only what no phase writes may go through the cache for constant data. */
static void write_parameters(struct writer *w, const struct launch *launch)
{
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *p = &launch->parameters.items[i];
        const char *type = p->is_long ? "const long " : "const int ";
        if (p->value)
            type = p->is_written ? "global void *" : "global const void *restrict ";
        else if (!p->number && p->flag != TICKETS_FLAG)
            type = "global int *";
        writer_printf(w, "%s\n    %s%s", i > 0 ? "," : "", type, p->name);
    }
}

static void finish(struct chain *c, struct needs needs)
{
    struct writer w = {.arena = c->g->arena};
    writer_append(&w, "(");
    write_parameters(&w, c->launch);
    writer_append(&w, ")\n{\n    const int item = get_local_id(0);\n");
    writer_printf(&w, "    local float16 arrays[%d];\n", needs.array_bytes / ALIGNMENT);
    writer_printf(&w, "    DECLARE_LARGE_TILES(%d);\n%s}\n", needs.tile_bytes,
                  writer_text(&c->body));
    c->launch->definition = writer_text(&w);
    c->launch->functions = writer_text(&c->functions);
    c->launch->attribute =
        arena_printf(c->g->arena, "__attribute__((reqd_work_group_size(%d, 1, 1)))\n", GROUP);
}

static void write_ticket(struct chain *c, const char *counter, expr parts)
{
    struct writer *w = &c->body;
    writer_printf(w, "    const int by_ticket = %s;\n",
                  pass_on(c, (struct parameter){.flag = TICKETS_FLAG}));
    writer_printf(w, "    global int *const fault = %s;\n", pass_on(c, (struct parameter){0}));
    writer_append(w, "    int group = get_group_id(0);\n    if (MAY_DRAW)\n");
    writer_printf(w, "        DRAW_TICKET(%s, %s);\n", counter, number_text(c, parts));
}

static struct launch *write(struct graph *g, const struct step *steps, int count)
{
    struct chain c = {
        g, arena_alloc(g->arena, sizeof *c.launch), {.arena = g->arena}, {.arena = g->arena}};
    *c.launch =
        (struct launch){.kind = "chain", .group_size = GROUP, .counter_bytes = COUNTER_BYTES};
    writer_printf(&c.functions, "%s%s%s", nvidia_definitions, counter_instructions, chain_macros);
    const char *counter = pass_on(&c, (struct parameter){.flag = COUNTER_FLAG});
    expr starts[LONGEST_CHAIN + 1] = {expr_index(g, 0)};
    for (int i = 0; i < count; i++)
        starts[i + 1] = expr_add(g, starts[i], count_groups(g, &steps[i]));
    write_ticket(&c, counter, starts[count]);
    for (int i = 0; i < count; i++) {
        writer_append(&c.body, i > 0 ? " else " : "    ");
        write_branch(&c, steps[i].launch, starts[i], starts[i + 1], counter);
    }
    writer_append(&c.body, "\n    barrier(CLK_GLOBAL_MEM_FENCE);\n    if (item == 0)\n");
    writer_printf(&c.body, "        STEP_COUNTER(%s, %s - 1);\n", counter,
                  number_text(&c, starts[count]));
    c.launch->items = expr_scale(g, starts[count], GROUP);
    finish(&c, find_needs(steps, count));
    return c.launch;
}

const struct chaining hopper_chaining = {fits, write};
