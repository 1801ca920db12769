/* Several kernels as the phases of one. As it starts, each group draws a ticket, which says what
 * part of which phase it runs. It runs that once all the groups of earlier phases have finished.
 * Those drew their tickets earlier, so a group never waits for one that has not started, in
 * whatever order they start and however few fit at once. */
#include "codegen/matrix/nvidia.h"

#include <inttypes.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    GROUP = 256,
    ALIGNMENT = 64,    /* of each local array: the widest vector */
    MOST_RESIDENT = 3, /* groups on a unit, as registers usually allow */
    MOST_PARAMETERS = 96,
    MOST_WAVES_PERCENT = 160
};

/* One counter serves both ends: its upper half counts the tickets, and its lower half the groups
 * that have finished. The last group to finish wraps it round to 0, for the next launch. */
_Static_assert(LONGEST_CHAIN *HOPPER_UNITS *MOST_RESIDENT *MOST_WAVES_PERCENT / 100 < 0x10000,
               "half of the counter must hold a chain's groups");

static const char counter_instructions[] =
    "#ifndef READ_COUNTER\n"
    "#define TILES_PARAMETER const uint tiles\n"
    "#define TILES_ARGUMENT tiles\n"
    "#define READ_COUNTER(order, counter, seen) \\\n"
    "    asm volatile(\"ld.\" order \".gpu.global.u32 %0, [%1];\" : \"=r\"(seen) : \"l\"(counter) "
    ": \"memory\")\n"
    "#define ADD_TO_COUNTER(counter, amount, seen) \\\n"
    "    asm volatile(\"atom.relaxed.gpu.global.add.u32 %0, [%1], %2;\" \\\n"
    "        : \"=r\"(seen) : \"l\"(counter), \"r\"(amount) : \"memory\")\n"
    "#define STEP_COUNTER(counter, last) asm volatile( \\\n"
    "    \"red.release.gpu.global.inc.u32 [%0], %1;\" :: \"l\"(counter), \"r\"(last) : "
    "\"memory\")\n"
    "#endif\n";

/* Drawing the ticket is also the first look at how many groups have finished. The ticket reaches
 * the group through the start of the tiles, so it takes no local memory of its own. Each branch has
 * a barrier before its phase writes there. */
static const char chain_macros[] =
    "#ifndef DRAW_TICKET\n"
    "#define DRAW_TICKET(counter, seen, ticket) do { float first_, second_; \\\n"
    "    if (item == 0) { \\\n"
    "        ADD_TO_COUNTER(counter, 0x10000, seen); \\\n"
    "        STORE_PAIR(tiles, as_float(seen), as_float(seen)); \\\n"
    "    } \\\n"
    "    barrier(CLK_LOCAL_MEM_FENCE); \\\n"
    "    LOAD_PAIR(first_, second_, tiles); \\\n"
    "    ticket = as_uint(first_) >> 16; } while (0)\n"
    "#define AWAIT_GROUPS(counter, seen, count) do { \\\n"
    "    while ((seen & 0xffff) < (count)) READ_COUNTER(\"relaxed\", counter, seen); \\\n"
    "    READ_COUNTER(\"acquire\", counter, seen); } while (0)\n"
    "#define COUNT_GROUP(counter, groups) STEP_COUNTER(counter, (groups) * 0x10001U - 1)\n"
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

/* Every phase has the local memory of the greediest, so only phases of few groups keep their speed.
 */
static expr fits(struct graph *g, const struct step *steps, int count)
{
    const struct needs needs = find_needs(steps, count);
    const int room = HOPPER_LOCAL_BYTES / (needs.tile_bytes + needs.array_bytes + 1024);
    const int resident = room < MOST_RESIDENT ? room : MOST_RESIDENT;
    expr most_groups = expr_index(g, HOPPER_UNITS * resident * MOST_WAVES_PERCENT / 100);
    expr holds = expr_bool(g, resident > 0);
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
            p->is_long == wanted.is_long && p->is_counter == wanted.is_counter) {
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
        writer_printf(w, "        if (item == 0)\n            AWAIT_GROUPS(%s, seen, %s);\n",
                      counter, first_group);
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
        else if (!p->number)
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
    writer_printf(&w, "    DECLARE_LARGE_TILES(tiles, %d);\n%s}\n", needs.tile_bytes,
                  writer_text(&c->body));
    c->launch->definition = writer_text(&w);
    c->launch->functions = writer_text(&c->functions);
    c->launch->attribute =
        arena_printf(c->g->arena, "__attribute__((reqd_work_group_size(%d, 1, 1)))\n", GROUP);
}

static struct launch *write(struct graph *g, const struct step *steps, int count)
{
    struct chain c = {
        g, arena_alloc(g->arena, sizeof *c.launch), {.arena = g->arena}, {.arena = g->arena}};
    *c.launch = (struct launch){.kind = "chain", .group_size = GROUP};
    writer_printf(&c.functions, "%s%s%s", warp_instructions(), counter_instructions, chain_macros);
    const char *counter = pass_on(&c, (struct parameter){.is_counter = true});
    writer_append(&c.body, "    uint seen = 0;\n    int group;\n");
    writer_printf(&c.body, "    DRAW_TICKET(%s, seen, group);\n", counter);
    expr groups = expr_index(g, 0);
    for (int i = 0; i < count; i++) {
        expr end = expr_add(g, groups, count_groups(g, &steps[i]));
        writer_append(&c.body, i > 0 ? " else " : "    ");
        write_branch(&c, steps[i].launch, groups, end, counter);
        groups = end;
    }
    writer_append(&c.body, "\n    barrier(CLK_GLOBAL_MEM_FENCE);\n    if (item == 0)\n");
    writer_printf(&c.body, "        COUNT_GROUP(%s, %s);\n", counter, number_text(&c, groups));
    c.launch->items = expr_scale(g, groups, GROUP);
    finish(&c, find_needs(steps, count));
    return c.launch;
}

const struct chaining hopper_chaining = {fits, write};
