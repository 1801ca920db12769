#include "codegen/source/embed.h"

#include "codegen/source/internal.h"

#include <string.h>

#define RETURN "return;"

int team_size_for(const struct launch *launch)
{
    for (int i = 0; i < launch->parameters.count; i++)
        if (launch->parameters.items[i].flag != FAULT_FLAG)
            return -1;
    if (launch->any_group_size)
        return 0;
    /* Only one attribute, which gives the group's size. */
    const bool is_plain = strchr(launch->attribute, '\n') == strrchr(launch->attribute, '\n');
    return is_plain && !launch->tile_bytes && !strstr(launch->body, RETURN) ? launch->group_size
                                                                            : -1;
}

void kernel_team_barrier(struct kernel *k, struct team team)
{
    if (team.size > 1)
        kernel_line(k, "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);");
}

/* Never `restrict`: a GPU might then read through a cache that misses the other parts' stores. */
static const char *parameter_type(struct kernel *k, const struct parameter *p)
{
    if (p->value)
        return kernel_format(k, "global %s%s *", p->is_written ? "" : "const ",
                             memory_type(k, p->value->type));
    if (p->number)
        return p->is_long ? "const long " : "const int ";
    return "global int *";
}

static const char *argument_text(struct kernel *k, const struct parameter *p)
{
    if (p->value)
        return tensor_parameter(k, p->value, p->is_written);
    if (p->is_fault)
        return fault_argument(k, (int)p->number->min);
    return p->number ? emit_scalar(k, p->number) : fault_parameter(k);
}

/* In two scopes, because the parameters hide this kernel's own. */
static void pass_arguments(struct kernel *k, const struct launch *launch,
                           const struct parameter *arguments)
{
    for (int i = 0; i < launch->parameters.count; i++)
        kernel_line(k, "%spassed%d = %s;", parameter_type(k, &arguments[i]), i,
                    argument_text(k, &arguments[i]));
    kernel_open(k, "/* %s */", launch->kind);
    for (int i = 0; i < launch->parameters.count; i++)
        kernel_line(k, "%s%s = passed%d;", parameter_type(k, &arguments[i]),
                    launch->parameters.items[i].name, i);
}

static void declare_local_arrays(struct kernel *k, const struct launch *launch, int part)
{
    for (int i = 0; i < launch->local_arrays.count; i++) {
        const struct local_array *a = &launch->local_arrays.items[i];
        writer_line(&k->declarations, "local %s %s_of%d[%d / sizeof(%s)];", a->type, a->name, part,
                    a->bytes, a->type);
        kernel_line(k, "local %s *%s = %s_of%d;", a->type, a->name, a->name, part);
    }
    k->launch->local_bytes += launch->local_bytes;
}

/* The body ends with the kernel's closing brace, which is left out. */
static void copy_body(struct kernel *k, const char *body, int part)
{
    const char *end = strrchr(body, '}');
    for (const char *line = body; line < end; line = strchr(line, '\n') + 1) {
        const char *text = kernel_format(k, "%.*s", (int)strcspn(line, "\n"), line);
        const char *exit = strstr(text, RETURN);
        if (exit)
            kernel_line(k, "%.*sgoto done%d;%s", (int)(exit - text), text, part,
                        exit + strlen(RETURN));
        else
            kernel_line(k, "%s", text);
    }
}

void kernel_embed(struct kernel *k, struct team team, const struct launch *launch,
                  const struct parameter *arguments, expr items)
{
    const int depth = kernel_depth(k);
    const int part = k->temporaries++;
    k->launch->needs_double |= launch->needs_double;
    kernel_definitions(k, launch->functions);
    kernel_open(k, "/* part %d */", part);
    kernel_line(k, "const int own_items = %s;", emit_scalar(k, items));
    kernel_line(k, "const int own_place = %s;", emit_scalar(k, team.item));
    pass_arguments(k, launch, arguments);
    declare_local_arrays(k, launch, part);
    if (launch->any_group_size) {
        kernel_open(k, "for (int item = own_place; item < own_items; item += %d)", team.size);
        kernel_open(k, "/* an item */");
        copy_body(k, launch->body, part);
        kernel_close_to(k, kernel_depth(k) - 1);
        kernel_line(k, "done%d:;", part);
        kernel_close_to(k, depth);
    } else {
        kernel_open(k, "for (int group = 0; group < own_items / %d; group++)", team.size);
        copy_body(k, launch->body, part);
    }
    kernel_team_barrier(k, team);
    kernel_close_to(k, depth);
}

void kernel_embed_copy(struct kernel *k, struct team team, const struct value *from,
                       const struct value *to)
{
    const int depth = kernel_depth(k);
    expr at = kernel_strided_loop(k, "at", team.item, shape_size(k->g, &to->shape), team.size);
    const char *place = emit_scalar(k, at);
    kernel_line(k, "%s[%s] = %s[%s];", tensor_parameter(k, to, true), place,
                tensor_parameter(k, from, false), place);
    kernel_close_to(k, depth);
}
