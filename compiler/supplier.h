/* A supplier holds one model and its options, and answers libclonx's requests for bundles of it. It
 * does not change once it is open, so threads need no lock. */
#ifndef COMPILER_SUPPLIER_H
#define COMPILER_SUPPLIER_H

#include "compiler/cache/held.h"
#include "compiler/compilation.h"

struct supplier {
    clonx_supplier base;
    struct arena arena; /* holds this struct, and all that it refers to */
    struct onnx_source model;
    struct compile_options options;
    struct tuning_file tuning;
    struct held_files held;
    struct digest key; /* of all the above, and of the compiler's own source */
};

/* In supply.c. */
clonx_supply *supply_bundle(clonx_supplier *supplier, const clonx_request *request);

#endif
