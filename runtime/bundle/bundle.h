/* Reads and validates a bundle file. It needs no device, so the command uses it too.
 *
 * The runtime's internal names start with clx_, because the command links it beside the
 * compiler. */
#ifndef RUNTIME_BUNDLE_BUNDLE_H
#define RUNTIME_BUNDLE_BUNDLE_H

#include "runtime/bundle/formula.h"
#include "runtime/include/clonx.h"

#include <stdbool.h>

/* Once read, every index and enum in the manifest is in range. */
struct clx_bundle {
    Bundle__Manifest *manifest;
    union clx_value *typical; /* each formula's value at the symbols' typical sizes */
    bool *varies;             /* for each formula: whether it depends on a symbol or a variable */
    bool *follows_variables;  /* for each formula: whether it depends on a variable */
    uint32_t version;
    uint64_t file_bytes;
    uint64_t checksum; /* of the section table, and so of all the contents */
    const uint8_t *data;
    uint64_t weights_offset;
    uint64_t weight_bytes;
    void *mapping;        /* the mapped file, if it is one */
    clonx_supply *supply; /* or else what holds its pieces, unless the caller owns the bytes */
    /* The model's other forms (see docs/bundle.md). Each has only its manifest and the three tables
     * about its formulas. */
    struct clx_bundle *later_forms;
    size_t later_count;
    bool has_lent_tables; /* its manifest borrows the first form's kernels and weights */
};

/* `flags` are those of clonx_model_options. After a failure there is nothing to close. */
clonx_error *clx_bundle_open(const char *path, uint64_t flags, struct clx_bundle *bundle);
/* The same for a bundle in memory. It reads the weights from `data` later. */
clonx_error *clx_bundle_read(const void *data, uint64_t bytes, uint64_t flags,
                             struct clx_bundle *bundle);
/* The same for one in pieces. It takes over the supply, also when it fails. */
clonx_error *clx_bundle_take(clonx_supply *supply, struct clx_bundle *bundle);
/* As much of a weight as lies in one place, from its byte `start` on, which must be there. */
clonx_piece clx_weight_piece(const struct clx_bundle *bundle, const Bundle__Weight *weight,
                             uint64_t start);
/* Fails if a supply's weights have changed since it was made. */
clonx_error *clx_check_weights(const struct clx_bundle *bundle);
/* Lets go of the file or the supply, but keeps the manifest. */
void clx_bundle_drop_weights(struct clx_bundle *bundle);
void clx_bundle_close(struct clx_bundle *bundle);

/* Returns the form whose description of a port the API gives. For an input that is the first form.
 * For an output it is the first form in which that has its highest rank, among those whose inputs
 * have the declared ranks. */
const struct clx_bundle *clx_describing_form(const struct clx_bundle *bundle, int32_t kind,
                                             size_t port);
const Bundle__Port *clx_port(const struct clx_bundle *bundle, int32_t kind, size_t port);

/* If the formula is just a symbol, returns that; otherwise NULL. */
const Bundle__Symbol *clx_as_symbol(const Bundle__Manifest *manifest, uint32_t formula);
/* Whether all sessions share the buffer, as they do weights, instead of each having its own. */
bool clx_is_shared(const Bundle__Buffer *buffer);

/* The index of a state's port among the manifest's inputs or outputs. States come last, so the
 * index of state 0 is also the number of ordinary ports. */
size_t clx_state_port(const Bundle__Manifest *manifest, int32_t kind, size_t state);

/* Names are NumPy's and ml_dtypes', such as "float32". An unknown type has 0 bits. */
const char *clx_type_name(int32_t type);
uint32_t clx_type_bits(int32_t type);

#endif
