/* Finds the clonx command that came with this library, with which libclonx shares a large build
 * among processes. */
#ifndef PROVIDER_SUPPORT_COMMAND_H
#define PROVIDER_SUPPORT_COMMAND_H

#include "provider/support/scope.h"

/* NULL if the library was shipped alone. */
const char *find_command(const struct scope *s);

#endif
