#include "runtime/bundle/bundle.h"

#include "runtime/bundle/format.h"
#include "runtime/bundle/validate.h"
#include "runtime/support/checksum.h"
#include "runtime/support/os.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "bundles are little-endian, and so must the host be"
#endif

static const struct {
    const char *name;
    uint32_t bits;
} types[] = {
    [CLONX_BOOL] = {"bool", 8},
    [CLONX_I8] = {"int8", 8},
    [CLONX_I16] = {"int16", 16},
    [CLONX_I32] = {"int32", 32},
    [CLONX_I64] = {"int64", 64},
    [CLONX_U8] = {"uint8", 8},
    [CLONX_U16] = {"uint16", 16},
    [CLONX_U32] = {"uint32", 32},
    [CLONX_U64] = {"uint64", 64},
    [CLONX_F16] = {"float16", 16},
    [CLONX_BF16] = {"bfloat16", 16},
    [CLONX_F32] = {"float32", 32},
    [CLONX_F64] = {"float64", 64},
    [CLONX_F8E4M3FN] = {"float8_e4m3fn", 8},
    [CLONX_F8E4M3FNUZ] = {"float8_e4m3fnuz", 8},
    [CLONX_F8E5M2] = {"float8_e5m2", 8},
    [CLONX_F8E5M2FNUZ] = {"float8_e5m2fnuz", 8},
    [CLONX_F8E8M0] = {"float8_e8m0fnu", 8},
    [CLONX_F4E2M1] = {"float4_e2m1fn", 4},
    [CLONX_I4] = {"int4", 4},
    [CLONX_U4] = {"uint4", 4},
    [CLONX_I2] = {"int2", 2},
    [CLONX_U2] = {"uint2", 2},
    [CLONX_F6E2M3] = {"float6_e2m3fn", 6},
    [CLONX_F6E3M2] = {"float6_e3m2fn", 6},
};

uint32_t clx_type_bits(int32_t type)
{
    return type > 0 && (size_t)type < sizeof types / sizeof *types ? types[type].bits : 0;
}

const char *clx_type_name(int32_t type)
{
    return clx_type_bits(type) ? types[type].name : "an unknown type";
}

size_t clx_state_port(const Bundle__Manifest *manifest, int32_t kind, size_t state)
{
    const size_t count = kind == CLONX_INPUT ? manifest->n_inputs : manifest->n_outputs;
    return count - manifest->n_states + state;
}

const Bundle__Symbol *clx_as_symbol(const Bundle__Manifest *manifest, uint32_t formula)
{
    if (manifest->formulas[formula]->op != BUNDLE__FORMULA_OP__FORMULA_SYMBOL)
        return NULL;
    return manifest->symbols[manifest->formulas[formula]->integer];
}

bool clx_is_shared(const Bundle__Buffer *buffer)
{
    return buffer->kind == BUNDLE__BUFFER_KIND__BUFFER_WEIGHT ||
           buffer->kind == BUNDLE__BUFFER_KIND__BUFFER_PACKED ||
           buffer->kind == BUNDLE__BUFFER_KIND__BUFFER_BORROWED;
}

const Bundle__Port *clx_port(const struct clx_bundle *bundle, int32_t kind, size_t port)
{
    return kind == CLONX_INPUT ? bundle->manifest->inputs[port] : bundle->manifest->outputs[port];
}

static bool takes_same_ranks(const Bundle__Manifest *a, const Bundle__Manifest *b)
{
    for (size_t i = 0; i < a->n_inputs; i++)
        if (a->inputs[i]->n_dims != b->inputs[i]->n_dims)
            return false;
    return true;
}

const struct clx_bundle *clx_describing_form(const struct clx_bundle *bundle, int32_t kind,
                                             size_t port)
{
    const struct clx_bundle *widest = bundle;
    for (size_t i = 0; kind == CLONX_OUTPUT && i < bundle->later_count; i++) {
        const struct clx_bundle *form = &bundle->later_forms[i];
        if (form->manifest->outputs[port]->n_dims > widest->manifest->outputs[port]->n_dims &&
            takes_same_ranks(form->manifest, bundle->manifest))
            widest = form;
    }
    return widest;
}

static clonx_error *damaged(const char *cause)
{
    return clx_error(CLONX_DAMAGED,
                     "the bundle is damaged: %s; copy it again, or remake it with `clonx compile`",
                     cause);
}

static clonx_error *truncated(uint64_t bytes, uint64_t expected)
{
    return clx_error(CLONX_DAMAGED,
                     "the bundle is truncated: it has %" PRIu64 " bytes and needs %" PRIu64
                     "; copy it again, or remake it with `clonx compile`",
                     bytes, expected);
}

static clonx_error *check_magic(const uint8_t *data, uint64_t bytes)
{
    /* An ONNX model starts with the tag of its ir_version. */
    const uint8_t onnx_first_byte = 0x08;
    if (bytes == 0)
        return clx_error(CLONX_DAMAGED, "not a bundle: it is empty; make one with `clonx compile`");
    const size_t present = bytes < BUNDLE_MAGIC_BYTES ? (size_t)bytes : BUNDLE_MAGIC_BYTES;
    if (memcmp(data, BUNDLE_MAGIC, present) == 0)
        return NULL;
    if (present == BUNDLE_MAGIC_BYTES && memcmp(data + 1, "CLONX", strlen("CLONX")) == 0)
        return damaged("its first bytes were changed, as by a transfer in text mode");
    if (data[0] == onnx_first_byte)
        return clx_error(CLONX_DAMAGED, "not a bundle: it looks like an ONNX model; turn it into "
                                        "a bundle with `clonx compile`");
    return clx_error(CLONX_DAMAGED, "not a bundle: it does not start like one; make one from an "
                                    "ONNX model with `clonx compile`");
}

static clonx_error *read_header(const uint8_t *data, uint64_t bytes, struct bundle_header *header)
{
    clonx_error *error = check_magic(data, bytes);
    if (error)
        return error;
    if (bytes < sizeof *header)
        return truncated(bytes, sizeof *header);
    memcpy(header, data, sizeof *header);
    if (header->version > BUNDLE_VERSION)
        return clx_error(CLONX_TOO_NEW,
                         "the bundle has format version %" PRIu32 " and this clonx reads up to %d; "
                         "upgrade clonx, or compile the model again with this version",
                         header->version, BUNDLE_VERSION);
    if (header->version == 0)
        return damaged("its format version is 0");
    if (bytes < header->file_bytes)
        return truncated(bytes, header->file_bytes);
    if (bytes > header->file_bytes)
        return damaged("it is longer than its header says");
    const uint64_t table_bytes = (uint64_t)header->section_count * sizeof(struct bundle_section);
    if (table_bytes > bytes - sizeof *header ||
        clx_checksum(data + sizeof *header, (size_t)table_bytes, 0) != header->table_checksum)
        return damaged("the checksum of its section table is wrong");
    return NULL;
}

static struct bundle_section section_at(const uint8_t *data, size_t position)
{
    struct bundle_section section;
    memcpy(&section, data + sizeof(struct bundle_header) + position * sizeof section,
           sizeof section);
    return section;
}

static clonx_error *check_place(const struct bundle_section *section, uint64_t file_bytes)
{
    if (section->offset > file_bytes || section->bytes > file_bytes - section->offset)
        return damaged("a section lies outside the file");
    return NULL;
}

static clonx_error *find_section(const uint8_t *data, const struct bundle_header *header,
                                 uint64_t kind, struct bundle_section *found)
{
    int count = 0;
    for (size_t i = 0; i < header->section_count; i++) {
        if (section_at(data, i).kind == kind) {
            *found = section_at(data, i);
            count++;
        }
    }
    return count == 1 ? check_place(found, header->file_bytes)
                      : damaged("a section is missing or repeated");
}

static bool is_intact(const uint8_t *data, const struct bundle_section *section)
{
    return clx_checksum(data + section->offset, (size_t)section->bytes, 0) == section->checksum;
}

/* protobuf-c fails alike for bad bytes and for want of memory. */
static void *allocate(void *ran_out, size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    *(bool *)ran_out |= !memory;
    return memory;
}

static void release(void *ran_out, void *memory)
{
    (void)ran_out;
    free(memory);
}

static void lend_tables(Bundle__Manifest *to, const Bundle__Manifest *from)
{
    to->kernels = from->kernels;
    to->n_kernels = from->n_kernels;
    to->weights = from->weights;
    to->n_weights = from->n_weights;
}

/* `first` is NULL unless this is a later form. */
static clonx_error *read_manifest(const uint8_t *data, const struct bundle_section *section,
                                  const struct clx_bundle *first, struct clx_bundle *bundle)
{
    if (!is_intact(data, section))
        return damaged("the checksum of its manifest is wrong");
    bool ran_out = false;
    ProtobufCAllocator allocator = {allocate, release, &ran_out};
    Bundle__Manifest *manifest = bundle->manifest =
        bundle__manifest__unpack(&allocator, (size_t)section->bytes, data + section->offset);
    if (!manifest)
        return ran_out ? clx_out_of_memory() : damaged("its manifest cannot be decoded");
    if (first && (manifest->n_kernels > 0 || manifest->n_weights > 0))
        return damaged("a form has kernels or weights of its own");
    if (first) {
        lend_tables(manifest, first->manifest);
        bundle->has_lent_tables = true;
        bundle->weight_bytes = first->weight_bytes;
    }
    const size_t count = bundle->manifest->n_formulas;
    bundle->typical = calloc(count + 1, sizeof *bundle->typical);
    bundle->varies = calloc(count + 1, sizeof *bundle->varies);
    bundle->follows_variables = calloc(count + 1, sizeof *bundle->follows_variables);
    if (!bundle->typical || !bundle->varies || !bundle->follows_variables)
        return clx_out_of_memory();
    clonx_error *error = clx_validate(bundle);
    if (!error && first)
        error = clx_validate_form(first->manifest, manifest);
    if (!error)
        clx_evaluate(bundle->manifest, NULL, bundle->typical);
    return error;
}

static clonx_error *read_later_forms(const uint8_t *data, const struct bundle_header *header,
                                     struct clx_bundle *bundle)
{
    bundle->later_forms = calloc(header->section_count, sizeof *bundle->later_forms);
    clonx_error *error = bundle->later_forms ? NULL : clx_out_of_memory();
    for (size_t i = 0; !error && i < header->section_count; i++) {
        const struct bundle_section section = section_at(data, i);
        if (section.kind != SECTION_FORM)
            continue;
        error = check_place(&section, header->file_bytes);
        if (!error)
            error =
                read_manifest(data, &section, bundle, &bundle->later_forms[bundle->later_count++]);
    }
    return error;
}

static clonx_error *read_sections(const uint8_t *data, uint64_t flags, struct clx_bundle *bundle)
{
    struct bundle_header header = {0};
    struct bundle_section manifest = {0};
    struct bundle_section weights = {0};
    clonx_error *error = read_header(data, bundle->file_bytes, &header);
    if (!error)
        error = find_section(data, &header, SECTION_MANIFEST, &manifest);
    if (!error)
        error = find_section(data, &header, SECTION_WEIGHTS, &weights);
    if (error)
        return error;
    if (!(flags & CLONX_NO_WEIGHT_CHECKSUM) && !is_intact(data, &weights))
        return damaged("the checksum of its weights is wrong");
    bundle->version = header.version;
    bundle->checksum = header.table_checksum;
    bundle->data = data;
    bundle->weights_offset = weights.offset;
    bundle->weight_bytes = weights.bytes;
    error = read_manifest(data, &manifest, NULL, bundle);
    return error ? error : read_later_forms(data, &header, bundle);
}

clonx_error *clx_bundle_read(const void *data, uint64_t bytes, uint64_t flags,
                             struct clx_bundle *bundle)
{
    *bundle = (struct clx_bundle){.file_bytes = bytes};
    clonx_error *error = read_sections(data, flags, bundle);
    if (error)
        clx_bundle_close(bundle);
    return error;
}

clonx_error *clx_bundle_open(const char *path, uint64_t flags, struct clx_bundle *bundle)
{
    *bundle = (struct clx_bundle){0};
    void *mapping = NULL;
    uint64_t bytes = 0;
    clonx_error *error = clx_map_file(path, &mapping, &bytes);
    if (!error)
        error = clx_bundle_read(mapping, bytes, flags, bundle);
    if (error) {
        clx_unmap_file(mapping, bytes);
        return clx_error_wrap(error, "%s", path);
    }
    bundle->mapping = mapping;
    clx_evict_pages(mapping, bytes);
    return NULL;
}

clonx_error *clx_bundle_take(clonx_supply *supply, struct clx_bundle *bundle)
{
    const clonx_piece *last = &supply->pieces[supply->piece_count - 1];
    clonx_error *error = clx_bundle_read(supply->pieces[0].data, last->offset + last->bytes,
                                         CLONX_NO_WEIGHT_CHECKSUM, bundle);
    if (error)
        supply->release(supply);
    else
        bundle->supply = supply;
    return error;
}

clonx_piece clx_weight_piece(const struct clx_bundle *bundle, const Bundle__Weight *weight,
                             uint64_t start)
{
    const uint64_t offset = bundle->weights_offset + weight->offset + start;
    const uint64_t wanted = weight->bytes - start;
    if (!bundle->supply)
        return (clonx_piece){offset, wanted, bundle->data + offset};
    /* Finds the last piece that starts no later. */
    const clonx_piece *piece = bundle->supply->pieces;
    for (uint64_t count = bundle->supply->piece_count; count > 1; count -= count / 2)
        if (piece[count / 2].offset <= offset)
            piece += count / 2;
    const uint64_t skipped = offset - piece->offset;
    const uint64_t left = piece->bytes - skipped;
    return (clonx_piece){offset, left < wanted ? left : wanted,
                         (const char *)piece->data + skipped};
}

clonx_error *clx_check_weights(const struct clx_bundle *bundle)
{
    const char *flaw = bundle->supply ? bundle->supply->check(bundle->supply) : NULL;
    return flaw ? clx_error(CLONX_IO, "%s", flaw) : NULL;
}

void clx_bundle_drop_weights(struct clx_bundle *bundle)
{
    if (bundle->supply)
        bundle->supply->release(bundle->supply);
    clx_unmap_file(bundle->mapping, bundle->file_bytes);
    bundle->mapping = NULL;
    bundle->supply = NULL;
    bundle->data = NULL;
}

void clx_bundle_close(struct clx_bundle *bundle)
{
    clx_bundle_drop_weights(bundle);
    for (size_t i = 0; i < bundle->later_count; i++)
        clx_bundle_close(&bundle->later_forms[i]);
    free(bundle->later_forms);
    if (bundle->has_lent_tables)
        lend_tables(bundle->manifest, &(Bundle__Manifest)BUNDLE__MANIFEST__INIT);
    if (bundle->manifest)
        bundle__manifest__free_unpacked(bundle->manifest, NULL);
    free(bundle->typical);
    free(bundle->varies);
    free(bundle->follows_variables);
    *bundle = (struct clx_bundle){0};
}
