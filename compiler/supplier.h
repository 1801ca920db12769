/* A supplier holds one model and its options, and answers libclonx's requests for bundles of it.
 * Once it is open only `early` changes, so threads need no lock. */
#ifndef COMPILER_SUPPLIER_H
#define COMPILER_SUPPLIER_H

#include "compiler/cache/held.h"
#include "compiler/compilation.h"

#include <stdatomic.h>

struct supplier {
    clonx_supplier base;
    struct arena arena; /* holds this struct, and all that it refers to */
    struct onnx_source model;
    struct compile_options options;
    struct tuning_file tuning;
    struct held_files held;
    struct digest key;            /* of all the above, and of the compiler's own source */
    struct supply *_Atomic early; /* the answer to an early request, until the next request */
};

/* In supply.c. */
clonx_supply *supply_bundle(clonx_supplier *supplier, const clonx_request *given);
void free_supply(struct supply *supply);

#endif
