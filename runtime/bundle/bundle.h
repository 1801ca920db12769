/* Reads and checks a bundle, with no device. Internal: for the runtime and the command.
 *
 * Internal names start with clx_, as the command links the runtime beside the compiler. */
#ifndef RUNTIME_BUNDLE_BUNDLE_H
#define RUNTIME_BUNDLE_BUNDLE_H

#include "runtime/bundle/formula.h"
#include "runtime/include/clonx.h"

#include <stdbool.h>

/* Once read, every index and enum in the manifest is in range. */
struct clx_bundle {
    Bundle__Manifest *manifest;
    union clx_value *typical; /* each formula's value at the symbols' typical sizes */
    bool *varies;             /* whether each formula depends on a symbol or a variable */
    bool *follows_variables;  /* whether it depends on a variable */
    uint32_t version;
    uint64_t file_bytes;
    const uint8_t *weights;
    uint64_t weight_bytes;
    void *mapping; /* of `file_bytes`; NULL if the caller owns the bytes */
    /* The forms after this first one. They have a manifest and its three tables, and no more. */
    struct clx_bundle *later_forms;
    size_t later_count;
    bool has_lent_tables; /* its manifest points at the first form's kernels and weights */
};

/* `flags` are a model's. After a failure there is nothing to close. */
clonx_error *clx_bundle_open(const char *path, uint64_t flags, struct clx_bundle *bundle);
/* `weights` points into `data`. */
clonx_error *clx_bundle_read(const void *data, uint64_t bytes, uint64_t flags,
                             struct clx_bundle *bundle);
/* Lets go of the file and keeps the manifest. */
void clx_bundle_drop_weights(struct clx_bundle *bundle);
void clx_bundle_close(struct clx_bundle *bundle);

/* The form whose shape describes a port: for an output, the first with its highest rank, among
 * those that take the inputs as they are declared. */
const struct clx_bundle *clx_describing_form(const struct clx_bundle *bundle, int32_t kind,
                                             size_t port);
const Bundle__Port *clx_port(const struct clx_bundle *bundle, int32_t kind, size_t port);

/* Whether the buffer belongs to the model, and not to a session. */
bool clx_is_shared(const Bundle__Buffer *buffer);

/* The position among the manifest's inputs, or outputs, of a state's. That of state 0 is also how
 * many are no state's. */
size_t clx_state_port(const Bundle__Manifest *manifest, int32_t kind, size_t state);

/* Names are NumPy's and ml_dtypes', such as "float32". An unknown type has 0 bits. */
const char *clx_type_name(int32_t type);
uint32_t clx_type_bits(int32_t type);

#endif
