/* Checks a manifest once, so that the rest of the runtime can trust it. */
#ifndef RUNTIME_BUNDLE_VALIDATE_H
#define RUNTIME_BUNDLE_VALIDATE_H

#include "runtime/bundle/bundle.h"
#include "runtime/support/error.h"

/* It also fills in the bundle's `varies` and `follows_variables`. */
clonx_error *clx_validate(struct clx_bundle *bundle);
/* Checks that a later form agrees with the first. Each must have been validated alone. */
clonx_error *clx_validate_form(const Bundle__Manifest *first, const Bundle__Manifest *form);
/* The error for a manifest whose checksum is right, but which contradicts itself. */
CLX_NEVER_NULL clonx_error *clx_invalid_bundle(const char *flaw);

#endif
