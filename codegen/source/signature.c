/* A kernel's parameters, added as its body comes to need them. They are named by position, so that
 * kernels that do the same to different tensors have the same text. */
#include "codegen/source/internal.h"

static const char *add_parameter(struct kernel *k, struct parameter wanted, const char *prefix)
{
    struct launch *launch = k->launch;
    int of_its_kind = 0;
    for (int i = 0; i < launch->parameters.count; i++) {
        const struct parameter *p = &launch->parameters.items[i];
        if (p->value == wanted.value && p->number == wanted.number &&
            p->is_fault == wanted.is_fault && p->is_long == wanted.is_long)
            return p->name;
        of_its_kind += p->name[0] == prefix[0];
    }
    wanted.name = arena_printf(k->g->arena, "%s%d", prefix, of_its_kind);
    list_push(k->g->arena, &launch->parameters, wanted);
    return wanted.name;
}

const char *tensor_parameter(struct kernel *k, const struct value *value, bool is_written)
{
    return add_parameter(k, (struct parameter){.value = value, .is_written = is_written},
                         is_written ? "out" : "in");
}

const char *kernel_argument(struct kernel *k, expr number)
{
    return add_parameter(
        k, (struct parameter){.number = number, .is_long = is_long_index(k, number)}, "size");
}

const char *kernel_long_argument(struct kernel *k, expr number)
{
    return add_parameter(k, (struct parameter){.number = number, .is_long = true}, "size");
}

const char *fault_argument(struct kernel *k, int fault)
{
    return add_parameter(k, (struct parameter){.number = expr_index(k->g, fault), .is_fault = true},
                         "size");
}

const char *fault_parameter(struct kernel *k)
{
    return add_parameter(k, (struct parameter){0}, "fault");
}

void write_signature(struct kernel *k, struct writer *w)
{
    for (int i = 0; i < k->launch->parameters.count; i++) {
        const struct parameter *p = &k->launch->parameters.items[i];
        writer_append(w, i > 0 ? ",\n    " : "\n    ");
        if (p->value)
            writer_printf(w, "global %s%s *restrict %s", p->is_written ? "" : "const ",
                          memory_type(k, p->value->type), p->name);
        else if (p->number)
            writer_printf(w, "const %s %s", p->is_long ? "long" : "int", p->name);
        else
            writer_printf(w, "global int *%s", p->name);
    }
}
