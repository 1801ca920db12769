#include "frontend/host_tensor.h"

#include "base/writer.h"

#include <inttypes.h>
#include <math.h>

const char *tensor_type_text(const struct host_tensor *tensor)
{
    return tensor->strings ? "string" : dtype_numpy_name(tensor->type);
}

const char *dims_text(struct arena *arena, const struct host_tensor *tensor)
{
    struct writer w = {.arena = arena};
    writer_append(&w, "[");
    for (int axis = 0; axis < tensor->rank; axis++) {
        writer_append(&w, axis > 0 ? ", " : "");
        if (tensor->dims[axis] == ANY_SIZE)
            writer_append(&w, "?");
        else
            writer_printf(&w, "%" PRId64, tensor->dims[axis]);
    }
    writer_append(&w, "]");
    return writer_text(&w);
}

const char *element_text(struct arena *arena, const struct host_tensor *tensor, int64_t position)
{
    if (tensor->strings)
        return arena_printf(arena, "\"%s\"", tensor_string(tensor, position));
    const union scalar x = scalar_load_packed(tensor->type, tensor->data, position);
    if (dtype_is_float(tensor->type))
        return arena_printf(arena, "%.7g", x.f);
    if (dtype_is_unsigned(tensor->type))
        return arena_printf(arena, "%" PRIu64, (uint64_t)x.i);
    return arena_printf(arena, "%" PRId64, x.i);
}

const char *position_text(struct arena *arena, const struct host_tensor *tensor, int64_t position)
{
    struct host_tensor indices = *tensor;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        indices.dims[axis] = position % tensor->dims[axis];
        position /= tensor->dims[axis];
    }
    return dims_text(arena, &indices);
}

int64_t tensor_count(const struct host_tensor *tensor)
{
    int64_t count = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (__builtin_mul_overflow(count, tensor->dims[axis], &count))
            count = INT64_MAX;
    return count;
}

size_t host_tensor_bytes(const struct host_tensor *tensor)
{
    const size_t bits = (size_t)dtype_bits(tensor->type);
    const size_t count = (size_t)tensor_count(tensor);
    if (bits < 8)
        return count / 8 * bits + (count % 8 * bits + 7) / 8;
    size_t bytes = 0;
    if (__builtin_mul_overflow(tensor_count(tensor), dtype_size(tensor->type), &bytes))
        return SIZE_MAX;
    return bytes;
}

double tensor_number(const struct host_tensor *tensor, int64_t position)
{
    return scalar_cast(TYPE_F64, tensor->type,
                       scalar_load_packed(tensor->type, tensor->data, position))
        .f;
}

const char *tensor_string(const struct host_tensor *tensor, int64_t position)
{
    const int64_t index = ((const int64_t *)tensor->data)[position];
    return index >= 0 && index < tensor->strings->count ? tensor->strings->texts[index] : "";
}

void *tensor_allocate(struct arena *arena, struct host_tensor *tensor)
{
    void *data = arena_alloc(arena, host_tensor_bytes(tensor));
    tensor->data = data;
    return data;
}

static bool survives(enum dtype from, union scalar before, enum dtype to, union scalar after)
{
    const double old_number = scalar_cast(TYPE_F64, from, before).f;
    const double new_number = scalar_cast(TYPE_F64, to, after).f;
    if (dtype_is_float(to) && !isfinite(old_number))
        return isnan(old_number) ? isnan(new_number) : new_number == old_number;
    /* One of these would stop at its largest number, and the other drop a sign or a zero. */
    if (dtype_format(to)->specials == SPECIALS_NONE || to == TYPE_F8E8M0)
        return old_number >= dtype_lowest(to).f && old_number <= dtype_highest(to).f;
    if (dtype_is_float(to))
        return isfinite(new_number);
    return new_number == old_number && (dtype_is_float(from) || after.i == before.i);
}

bool tensor_convert(struct arena *arena, struct host_tensor *tensor, enum dtype type,
                    struct error *err)
{
    const struct host_tensor source = *tensor;
    const int64_t count = tensor_count(&source);
    tensor->type = type;
    void *data = tensor_allocate(arena, tensor);
    for (int64_t i = 0; i < count; i++) {
        const union scalar before = scalar_load_packed(source.type, source.data, i);
        const union scalar after = scalar_cast(type, source.type, before);
        if (!survives(source.type, before, type, after))
            return error_set(err, "%s cannot hold the value %s at %s", dtype_numpy_name(type),
                             element_text(arena, &source, i), position_text(arena, &source, i));
        scalar_store_packed(type, data, i, after);
    }
    return true;
}

bool tensor_match_type(struct arena *arena, const struct host_tensor *port,
                       struct host_tensor *tensor, struct error *err)
{
    const enum dtype given = tensor->type;
    if (given == port->type || tensor_convert(arena, tensor, port->type, err))
        return true;
    return error_set(err, "it is %s, but input '%s' is %s, and %s", dtype_numpy_name(given),
                     port->name, dtype_numpy_name(port->type),
                     arena_printf(arena, "%s", err->message));
}
