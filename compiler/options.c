/* Checks the structs of clonx_compiler.h, and translates them for the layers. Only what is wrong
 * for any model is refused here. */
#include "compiler/compilation.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

enum {
    LARGEST_STRUCT = 1024 /* anything larger is an uninitialised field, not a later version */
};

_Static_assert((int)TYPE_BOOL == CLONX_BOOL && (int)TYPE_U8 == CLONX_U8 &&
                   (int)TYPE_F16 == CLONX_F16 && (int)TYPE_F64 == CLONX_F64 &&
                   (int)TYPE_F8E8M0 == CLONX_F8E8M0 && (int)TYPE_F6E3M2 == CLONX_F6E3M2,
               "the IR numbers element types as clonx.h does");

#define invalid(c, option, subject, ...)                                                           \
    (error_format_as((c)->err, ERROR_INVALID, __VA_ARGS__), error_blame((c)->err, option, subject))

/* The caller's struct may be of another version than ours, or NULL for all defaults. */
static bool import_struct(struct compilation *c, void *ours, size_t bytes, const void *theirs)
{
    memset(ours, 0, bytes);
    if (!theirs)
        return true;
    const uint64_t size = *(const uint64_t *)theirs;
    if (size < sizeof size || size > LARGEST_STRUCT || size % sizeof(void *) != 0)
        return error_set_as(
            c->err, ERROR_INVALID,
            "a struct's `size` is %" PRIu64 "; zero the struct and set `size` to its sizeof", size);
    for (size_t i = bytes; i < size; i++)
        if (((const uint8_t *)theirs)[i] != 0)
            return error_set_as(c->err, ERROR_TOO_NEW,
                                "a struct sets a field that this libclonx-compiler does "
                                "not know; leave it zero, or upgrade the library");
    memcpy(ours, theirs, size < bytes ? (size_t)size : bytes);
    return true;
}

/* Every kind of element starts with a name. */
static bool check_array(struct compilation *c, const char *field, const void *items, uint64_t count,
                        size_t size)
{
    bool ok = count <= INT_MAX && (items || count == 0);
    for (uint64_t i = 0; ok && i < count; i++)
        ok = *(const char *const *)((const char *)items + i * size) != NULL;
    return ok || invalid(c, field, NULL, "the array, or a name in it, is NULL; check its count");
}

static bool import_source(struct compilation *c, const clonx_source *given,
                          struct onnx_source *source)
{
    clonx_source from;
    if (!import_struct(c, &from, sizeof from, given) ||
        !check_array(c, "data_files", from.data_files, from.data_file_count,
                     sizeof *from.data_files))
        return false;
    *source = (struct onnx_source){.path = from.path, .contents = {from.data, (size_t)from.bytes}};
    for (uint64_t i = 0; i < from.data_file_count; i++) {
        const clonx_data_file *file = &from.data_files[i];
        if (!file->data)
            return invalid(c, "data_files", file->location, "its data is NULL");
        list_push(c->arena, &source->data_files,
                  ((struct data_file){file->location, {file->data, (size_t)file->bytes}}));
    }
    return from.path || from.data ||
           error_set_as(c->err, ERROR_INVALID, "a model needs a path or data");
}

static bool import_dims(struct compilation *c, const char *option, const char *input,
                        const int64_t *from, int64_t rank, int64_t least, int64_t *to)
{
    if (rank < 0 || rank > MAX_RANK || (rank > 0 && !from))
        return invalid(c, option, input, "give from 0 to %d sizes", MAX_RANK);
    for (int d = 0; d < rank; d++) {
        if (from[d] < least || from[d] > SYMBOL_UNBOUNDED)
            return invalid(c, option, input, "a size must lie within %" PRId64 " to %" PRId64,
                           least, SYMBOL_UNBOUNDED);
        to[d] = from[d];
    }
    return true;
}

static bool add_shape(struct compilation *c, const clonx_shape_option *from)
{
    struct shape_option shape = {.input = from->input, .rank = (int)from->rank};
    if (!import_dims(c, "shape", from->input, from->dims, from->rank, OPEN_SIZE, shape.dims))
        return false;
    list_push(c->arena, &c->options.frontend.shapes, shape);
    return true;
}

static bool add_dim(struct compilation *c, const clonx_dim_option *from)
{
    if (from->min < 0 || from->min > from->typical || from->typical > from->max ||
        from->max > SYMBOL_UNBOUNDED)
        return invalid(c, "dim", from->name,
                       "the sizes must rise from MIN to MAX, within 0 to %" PRId64,
                       SYMBOL_UNBOUNDED);
    list_push(c->arena, &c->options.frontend.dims,
              ((struct dim_option){from->name, from->min, from->typical, from->max}));
    return true;
}

static bool import_tensor(struct compilation *c, const clonx_bind_option *bind,
                          struct host_tensor *tensor)
{
    clonx_tensor from;
    if (!import_struct(c, &from, sizeof from, bind->tensor))
        return error_blame(c->err, "bind", bind->input);
    if (from.dtype < CLONX_BOOL || from.dtype >= TYPE_COUNT)
        return invalid(c, "bind", bind->input,
                       "give a path, or a tensor of one of the types in clonx.h");
    *tensor = (struct host_tensor){.type = (enum dtype)from.dtype, .rank = from.rank};
    if (!import_dims(c, "bind", bind->input, from.dims, from.rank, 0, tensor->dims))
        return false;
    if (from.bytes != host_tensor_bytes(tensor) || (!from.host && from.bytes > 0))
        return invalid(c, "bind", bind->input, "its shape and type need %zu bytes on the host",
                       host_tensor_bytes(tensor));
    tensor->data = arena_copy(c->arena, from.host, (size_t)from.bytes); /* which aligns them */
    return true;
}

static bool read_bound_file(struct compilation *c, const clonx_bind_option *bind,
                            struct host_tensor *tensor)
{
    list_push(c->arena, &c->options.sources, (struct onnx_source){.path = bind->path});
    return frontend_read_tensor(c->arena, bind->path, tensor, c->err) ||
           error_wrap(c->err, "%s", bind->path) || error_blame(c->err, "bind", bind->input);
}

static bool add_bind(struct compilation *c, const clonx_bind_option *from)
{
    struct host_tensor tensor;
    if (!(from->path && !from->tensor ? read_bound_file : import_tensor)(c, from, &tensor))
        return false;
    tensor.name = from->input;
    list_push(c->arena, &c->options.frontend.bindings, tensor);
    return true;
}

static bool add_length(struct compilation *c, const clonx_length_option *from)
{
    if (from->length < 0 || from->length > INT_MAX)
        return invalid(c, "length", from->input, "a length must lie within 0 to %d", INT_MAX);
    list_push(c->arena, &c->options.frontend.lengths,
              ((struct length_option){from->input, (int)from->length}));
    return true;
}

static int count_stars(const char *text)
{
    int count = 0;
    for (; *text; text++)
        count += *text == '*';
    return count;
}

static bool add_state(struct compilation *c, const clonx_state_option *from)
{
    if (!from->input || count_stars(from->output) != count_stars(from->input))
        return invalid(c, "state", from->output,
                       "expected an output's name and an input's, with as many stars in "
                       "each, as 'present.*' and 'past.*' have");
    list_push(c->arena, &c->options.passes.state_rules,
              ((struct state_rule){from->output, from->input}));
    return true;
}

static bool add_remedy(struct compilation *c, const char *const *remedy)
{
    const char *value = strchr(*remedy, '=');
    if (strncmp(*remedy, "form=", strlen("form=")) == 0)
        list_push(c->arena, &c->options.frontend.forms, value + 1);
    else if (strncmp(*remedy, "keep-fp32=", strlen("keep-fp32=")) == 0)
        list_push(c->arena, &c->options.passes.kept_in_fp32, value + 1);
    else
        return invalid(c, "remedy", *remedy, "give what clonx_error_option() returned");
    return true;
}

static bool import_precision(struct compilation *c, const char *name)
{
    for (enum precision p = PRECISION_FP32; p <= PRECISION_FP16; p++) {
        c->options.passes.precision = p;
        if (!name || strcasecmp(name, precision_name(p)) == 0)
            return true;
    }
    return invalid(c, "precision", name, "the precisions are fp32, tf32 and fp16");
}

static bool import_pre(struct compilation *c, const clonx_source *given)
{
    struct onnx_source *pre = arena_alloc(c->arena, sizeof *pre);
    if (!import_source(c, given, pre))
        return error_blame(c->err, "pre", NULL);
    c->options.frontend.prelude = pre;
    list_push(c->arena, &c->options.sources, *pre);
    return true;
}

bool compilation_check_targets(struct compilation *c)
{
    if (codegen_check_options(&c->options.codegen, c->arena, c->err))
        return true;
    c->err->kind = ERROR_INVALID;
    c->err->about.option = "target";
    return false;
}

/* Both work on a field of `from`, and leave `ok` false after a failure. */
#define EACH(field)                                                                                \
    ok = ok && check_array(c, #field, from->field, from->field##_count, sizeof *from->field);      \
    for (uint64_t i = 0; ok && i < from->field##_count; i++)
#define ADD_EACH(field) EACH(field) ok = add_##field(c, &from->field[i])
#define COPY_EACH(field, list) EACH(field) list_push(c->arena, &c->options.list, from->field[i])

static bool import_arrays(struct compilation *c, const clonx_compile_options *from)
{
    bool ok = true;
    ADD_EACH(shape);
    ADD_EACH(dim);
    ADD_EACH(bind);
    ADD_EACH(length);
    ADD_EACH(state);
    ADD_EACH(remedy);
    COPY_EACH(feed, frontend.fed_defaults);
    COPY_EACH(absent, frontend.absent);
    COPY_EACH(outputs, frontend.outputs);
    COPY_EACH(form, frontend.forms);
    COPY_EACH(keep_fp32, passes.kept_in_fp32);
    COPY_EACH(target, codegen.targets);
    return ok;
}

bool compilation_start(struct compilation *c, const clonx_source *model,
                       const clonx_compile_options *options)
{
    clonx_compile_options from;
    if (!import_source(c, model, &c->model) || !import_struct(c, &from, sizeof from, options))
        return false;
    c->options = (struct compile_options){
        .tuning = from.tuning,
        .dump_ir = from.dump_ir,
        .listener = {from.on_notice, from.on_progress, from.context},
    };
    if (from.dump_ir && !*from.dump_ir)
        return invalid(c, "dump_ir", NULL, "the path is empty");
    return import_arrays(c, &from) && compilation_check_targets(c) &&
           import_precision(c, from.precision) && (!from.pre || import_pre(c, from.pre));
}
