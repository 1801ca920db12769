#include "tests/fuzzers/mutator.h"

#include "frontend/files/protobuf.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

enum {
    MOST_CHANGES = 3,
    ROOM_TO_GROW = 16
};

/* One field of one message. */
struct site {
    ProtobufCMessage *message;
    const ProtobufCFieldDescriptor *field;
};

struct sites {
    LIST(struct site) filled;
    LIST(struct site) empty;
};

union element {
    int32_t narrow;
    int64_t wide;
    float single;
    double real;
    const char *text;
    ProtobufCBinaryData bytes;
    ProtobufCMessage *message;
};

struct mutator {
    struct arena arena;
    unsigned seed;
    struct sites own;
    struct sites donor;
};

static int below(struct mutator *m, size_t limit)
{
    return (int)((size_t)rand_r(&m->seed) % limit);
}

static bool one_in(struct mutator *m, size_t odds)
{
    return below(m, odds) == 0;
}

static size_t element_size(struct site site)
{
    switch (site.field->type) {
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_DOUBLE:
        return sizeof(int64_t);
    default:
        return sizeof(int32_t);
    }
}

static bool is_repeated(struct site site)
{
    return site.field->label == PROTOBUF_C_LABEL_REPEATED;
}

static void *member(struct site site)
{
    return (char *)site.message + site.field->offset;
}

/* A count, the chosen field of a oneof, or whether the field is present. */
static void *quantifier(struct site site)
{
    return (char *)site.message + site.field->quantifier_offset;
}

static char *element_at(struct site site, size_t position)
{
    char *first = is_repeated(site) ? *(char **)member(site) : member(site);
    return first + position * element_size(site);
}

static size_t count_elements(struct site site)
{
    const ProtobufCFieldDescriptor *field = site.field;
    if (is_repeated(site))
        return *(size_t *)quantifier(site);
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(uint32_t *)quantifier(site) == field->id;
    if (field->type == PROTOBUF_C_TYPE_STRING || field->type == PROTOBUF_C_TYPE_MESSAGE)
        return *(void **)member(site) != NULL;
    return field->quantifier_offset == 0 || *(protobuf_c_boolean *)quantifier(site);
}

static union element get_element(struct site site, size_t position)
{
    union element element = {.bytes = {0}};
    memcpy(&element, element_at(site, position), element_size(site));
    return element;
}

static void mark_presence(struct site site, bool is_present)
{
    if (site.field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        *(uint32_t *)quantifier(site) = is_present ? site.field->id : 0;
    else if (site.field->quantifier_offset != 0)
        *(protobuf_c_boolean *)quantifier(site) = is_present;
}

/* A field that is not repeated loses what it held. */
static void insert_element(struct mutator *m, struct site site, union element element)
{
    const size_t size = element_size(site);
    const size_t count = count_elements(site);
    if (!is_repeated(site)) {
        memcpy(member(site), &element, size);
        mark_presence(site, true);
        return;
    }
    const size_t position = one_in(m, 2) ? count : (size_t)below(m, count + 1);
    char *longer = arena_array(&m->arena, count + 1, size);
    for (size_t i = 0; i < count; i++)
        memcpy(longer + (i + (i >= position)) * size, element_at(site, i), size);
    memcpy(longer + position * size, &element, size);
    *(char **)member(site) = longer;
    *(size_t *)quantifier(site) = count + 1;
}

static void remove_element(struct site site, size_t position)
{
    if (!is_repeated(site)) {
        memset(member(site), 0, element_size(site));
        mark_presence(site, false);
        return;
    }
    const size_t count = --*(size_t *)quantifier(site);
    memmove(element_at(site, position), element_at(site, position + 1),
            (count - position) * element_size(site));
}

static void list_sites(struct arena *arena, ProtobufCMessage *message, struct sites *sites)
{
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const struct site site = {message, &message->descriptor->fields[i]};
        const size_t count = count_elements(site);
        if (count > 0)
            list_push(arena, &sites->filled, site);
        else
            list_push(arena, &sites->empty, site);
        for (size_t n = 0; site.field->type == PROTOBUF_C_TYPE_MESSAGE && n < count; n++)
            list_sites(arena, get_element(site, n).message, sites);
    }
}

static int64_t change_integer(struct mutator *m, int64_t old)
{
    static const int64_t edges[] = {1 << 20,          INT32_MAX / 2, INT64_MIN, INT64_MIN + 1,
                                    INT32_MIN,        65536,         INT32_MAX, INT64_C(1) << 32,
                                    INT64_C(1) << 62, INT64_MAX};
    switch (below(m, 7)) {
    case 0:
    case 4:
        return edges[below(m, COUNT_OF(edges))];
    case 1:
        return (int64_t)((uint64_t)old + (one_in(m, 2) ? 1 : UINT64_MAX));
    case 2:
        return below(m, 30);
    case 3:
        return below(m, 2);
    default:
        return below(m, 10) - 4;
    }
}

static double change_real(struct mutator *m)
{
    static const double edges[] = {0, -1, 0.5, 1, 3, 1e-30, 1e10, 1e30, -1e30, INFINITY, NAN};
    return edges[below(m, COUNT_OF(edges))];
}

static ProtobufCBinaryData change_bytes(struct mutator *m, ProtobufCBinaryData old)
{
    ProtobufCBinaryData new = {old.len, arena_alloc(&m->arena, old.len + ROOM_TO_GROW + 1)};
    if (old.len > 0)
        memcpy(new.data, old.data, old.len);
    /* Raw tensors hold shapes, axes and scales. */
    const int64_t integer = change_integer(m, 0);
    const float single = (float)change_real(m);
    if (old.len >= sizeof integer && one_in(m, 2))
        memcpy(new.data + sizeof integer *below(m, old.len / sizeof integer), &integer,
               sizeof integer);
    else if (old.len >= sizeof single && one_in(m, 2))
        memcpy(new.data + sizeof single *below(m, old.len / sizeof single), &single, sizeof single);
    else
        new.len = LLVMFuzzerMutate(new.data, old.len, old.len + ROOM_TO_GROW);
    new.data[new.len] = 0;
    return new;
}

static const char *change_text(struct mutator *m, const char *old)
{
    if (!old || one_in(m, 2))
        return "";
    return (char *)change_bytes(m, (ProtobufCBinaryData){strlen(old), (uint8_t *)old}).data;
}

static ProtobufCMessage *empty_message(struct mutator *m, const ProtobufCMessageDescriptor *type)
{
    ProtobufCMessage *message = arena_alloc(&m->arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

/* Takes an element from the same field of the donor. A name may come from any list of names. */
static bool borrow(struct mutator *m, struct site site, union element *element)
{
    const bool takes_any_name = site.field->type == PROTOBUF_C_TYPE_STRING && is_repeated(site);
    int seen = 0;
    for (int i = 0; i < m->donor.filled.count; i++) {
        const struct site other = m->donor.filled.items[i];
        const bool is_name = other.field->type == PROTOBUF_C_TYPE_STRING && is_repeated(other);
        if ((other.field == site.field || (takes_any_name && is_name)) && one_in(m, ++seen))
            *element = get_element(other, (size_t)below(m, count_elements(other)));
    }
    return seen > 0;
}

static union element change_element(struct mutator *m, struct site site, union element old)
{
    switch (site.field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return (union element){.message = empty_message(m, site.field->descriptor)};
    case PROTOBUF_C_TYPE_STRING:
        return (union element){.text = change_text(m, old.text)};
    case PROTOBUF_C_TYPE_BYTES:
        return (union element){.bytes = change_bytes(m, old.bytes)};
    case PROTOBUF_C_TYPE_FLOAT:
        return (union element){.single = (float)change_real(m)};
    case PROTOBUF_C_TYPE_DOUBLE:
        return (union element){.real = change_real(m)};
    default:
        if (element_size(site) == sizeof old.wide)
            return (union element){.wide = change_integer(m, old.wide)};
        return (union element){.narrow = (int32_t)change_integer(m, old.narrow)};
    }
}

static bool holds_numbers(struct site site)
{
    return site.field->type != PROTOBUF_C_TYPE_MESSAGE &&
           site.field->type != PROTOBUF_C_TYPE_STRING;
}

/* Sizes and types that must agree stay so, if they change together. */
static void replace_everywhere(struct mutator *m, struct site model, union element old,
                               union element new)
{
    for (int i = 0; i < m->own.filled.count; i++) {
        const struct site site = m->own.filled.items[i];
        if (site.field->type != model.field->type)
            continue;
        const bool is_size =
            strncmp(site.field->name, "dim", 3) == 0 && strncmp(model.field->name, "dim", 3) == 0;
        for (size_t n = 0; (is_size || site.field == model.field) && n < count_elements(site); n++)
            if (memcmp(element_at(site, n), &old, element_size(site)) == 0)
                memcpy(element_at(site, n), &new, element_size(site));
    }
}

static void change_site(struct mutator *m, struct site site, bool prefers_donor)
{
    const size_t count = count_elements(site);
    const size_t position = count > 0 ? (size_t)below(m, count) : 0;
    if (count > 0 && !prefers_donor && one_in(m, is_repeated(site) ? 4 : 16)) {
        remove_element(site, position);
        return;
    }
    const union element old =
        count > 0 ? get_element(site, position) : (union element){.bytes = {0}};
    union element element = old;
    const bool borrows = holds_numbers(site) ? prefers_donor && one_in(m, 4) : !one_in(m, 4);
    if (!borrows || !borrow(m, site, &element))
        element = change_element(m, site, old);
    if (count == 0 || (is_repeated(site) && one_in(m, 3)))
        insert_element(m, site, element);
    else if (holds_numbers(site) && one_in(m, 2))
        replace_everywhere(m, site, old, element);
    else
        memcpy(element_at(site, position), &element, element_size(site));
}

static bool is_favoured(struct mutator *m, struct site site)
{
    return strstr(grammar.favoured_fields, arena_printf(&m->arena, " %s ", site.field->name));
}

static struct site choose_site(struct mutator *m)
{
    for (;;) {
        const bool is_empty = m->own.filled.count == 0 || (m->own.empty.count > 0 && one_in(m, 8));
        const struct site site = is_empty
                                     ? m->own.empty.items[below(m, (size_t)m->own.empty.count)]
                                     : m->own.filled.items[below(m, (size_t)m->own.filled.count)];
        if (one_in(m, 12) || (is_favoured(m, site) && (holds_numbers(site) || one_in(m, 3))))
            return site;
    }
}

static void mend(struct mutator *m)
{
    for (int i = 0; grammar.mend && i < m->own.filled.count; i++)
        grammar.mend(&m->arena, m->own.filled.items[i].message);
}

/* Returns 0 if there is no mutant. `out` may hold either message. */
static size_t mutate(struct mutator *m, ProtobufCBinaryData own, ProtobufCBinaryData donor,
                     ProtobufCBinaryData out)
{
    ProtobufCMessage *message = unpack_part(&m->arena, grammar.type, own);
    ProtobufCMessage *other = unpack_part(&m->arena, grammar.type, donor);
    size_t size = 0;
    if (message && other) {
        list_sites(&m->arena, message, &m->own);
        list_sites(&m->arena, other, &m->donor);
        for (int left = one_in(m, 2) ? 1 : 1 + below(m, MOST_CHANGES); left > 0; left--)
            change_site(m, choose_site(m), own.data != donor.data);
        if (!one_in(m, 16))
            mend(m);
        if (protobuf_c_message_get_packed_size(message) <= out.len)
            size = protobuf_c_message_pack(message, out.data);
    }
    arena_free(&m->arena);
    return size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    struct mutator m = {.seed = seed};
    const ProtobufCBinaryData own = {size, data};
    const size_t mutated =
        one_in(&m, 12) ? 0 : mutate(&m, own, own, (ProtobufCBinaryData){capacity, data});
    return mutated > 0 ? mutated : LLVMFuzzerMutate(data, size, capacity);
}

size_t LLVMFuzzerCustomCrossOver(uint8_t *own, size_t own_size, uint8_t *donor, size_t donor_size,
                                 uint8_t *out, size_t capacity, unsigned seed)
{
    struct mutator m = {.seed = seed};
    return mutate(&m, (ProtobufCBinaryData){own_size, own},
                  (ProtobufCBinaryData){donor_size, donor}, (ProtobufCBinaryData){capacity, out});
}
