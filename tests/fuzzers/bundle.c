/* Fuzzes the bundle reader. An input is a whole file, or a manifest that gets a file round it.
 * Either way its checksums are made right, so that it reaches the checks behind them. */
#include "cli/commands/inspect/describe.h"
#include "runtime/bundle/format.h"
#include "runtime/support/checksum.h"
#include "tests/fuzzers/mutator.h"

#include <stdlib.h>
#include <string.h>

enum {
    WEIGHT_BYTES = 4096
};

const struct grammar grammar = {&bundle__manifest__descriptor, " kind length variables dims ",
                                NULL};

static uint8_t *wrap_manifest(struct arena *arena, const uint8_t *manifest, size_t *size)
{
    struct {
        struct bundle_header header;
        struct bundle_section sections[2];
    } start = {{BUNDLE_MAGIC, BUNDLE_VERSION, 2, sizeof start + WEIGHT_BYTES + *size, 0},
               {{SECTION_WEIGHTS, sizeof start, WEIGHT_BYTES, 0},
                {SECTION_MANIFEST, sizeof start + WEIGHT_BYTES, *size, 0}}};
    uint8_t *file = arena_alloc(arena, start.header.file_bytes);
    memcpy(file, &start, sizeof start);
    memcpy(file + sizeof start + WEIGHT_BYTES, manifest, *size);
    *size = start.header.file_bytes;
    return file;
}

static void repair_checksums(uint8_t *file, size_t size)
{
    struct bundle_header *header = (struct bundle_header *)file;
    struct bundle_section *sections = (struct bundle_section *)(header + 1);
    if (size < sizeof *header || header->section_count > (size - sizeof *header) / sizeof *sections)
        return;
    for (struct bundle_section *s = sections; s < sections + header->section_count; s++)
        if (s->offset <= size && s->bytes <= size - s->offset)
            s->checksum = clx_checksum(file + s->offset, s->bytes, 0);
    header->table_checksum = clx_checksum(sections, header->section_count * sizeof *sections, 0);
}

/* As a session would, at the largest sizes. */
static void evaluate_formulas(struct arena *arena, const struct clx_bundle *bundle)
{
    const Bundle__Manifest *manifest = bundle->manifest;
    int64_t *sizes = arena_array(arena, manifest->n_symbols, sizeof *sizes);
    for (size_t i = 0; i < manifest->n_symbols; i++)
        sizes[i] = manifest->symbols[i]->max;
    struct clx_calculator calculator;
    if (!clx_calculator_init(&calculator, manifest, bundle->follows_variables))
        abort();
    clx_set_symbols(&calculator, sizes);
    for (uint32_t i = 0; i < manifest->n_variables; i++)
        clx_set_variable(&calculator, i, manifest->variables[i]->max);
    for (size_t i = manifest->n_formulas; i > 0; i--)
        clx_calculate(&calculator, (uint32_t)i - 1);
    clx_calculator_free(&calculator);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    const bool is_whole = size > 0 && data[0] == (uint8_t)BUNDLE_MAGIC[0];
    uint8_t *file = is_whole ? arena_copy(&arena, data, size) : wrap_manifest(&arena, data, &size);
    repair_checksums(file, size);
    struct clx_bundle bundle;
    clonx_error *error = clx_bundle_read(file, size, 0, &bundle);
    if (!error) {
        evaluate_formulas(&arena, &bundle);
        describe_bundle(&(struct cli){.arena = &arena}, &bundle);
        clx_bundle_close(&bundle);
    }
    clonx_error_free(error);
    arena_free(&arena);
    return 0;
}
