/* Reading a graph takes hundreds of calls that may fail and as many small allocations. A scope
 * spares checking each: the first failure ends the work, and all that the scope holds is released.
 * It ends by longjmp, so it never spans a callback from ONNX Runtime or a locked mutex. */
#ifndef PROVIDER_SUPPORT_SCOPE_H
#define PROVIDER_SUPPORT_SCOPE_H

#include "provider/support/ort.h"

#include <cjson/cJSON.h>

/* Memory and resources that are released together, the newest first. Zeros are an empty pool. */
struct pool {
    struct holding *newest;
};

struct scope {
    const struct ort *ort;
    const OrtApi *api; /* that of `ort` */
    struct pool *pool;
    struct trap *trap;
};

typedef void (*scope_work)(const struct scope *s, void *context);
typedef void (*scope_release)(const OrtApi *api, void *resource);

/* Does the work in a new scope, and returns the status that ended it, or NULL. */
OrtStatus *scope_run(const struct ort *ort, scope_work work, void *context);
/* The same scope, but what it allocates goes to `pool` and so outlasts the work. */
struct scope scope_into(const struct scope *s, struct pool *pool);
void pool_release(struct pool *pool, const OrtApi *api);

_Noreturn void scope_fail(const struct scope *s, OrtStatus *status);

static inline void must(const struct scope *s, OrtStatus *status)
{
    if (status)
        scope_fail(s, status);
}

/* An array of zeros. */
#define NEW(s, type, count) ((type *)scope_alloc(s, count, sizeof(type)))
void *scope_alloc(const struct scope *s, size_t count, size_t bytes);
void *scope_copy(const struct scope *s, const void *data, size_t bytes);
PRINTF_LIKE(2, 3) char *scope_printf(const struct scope *s, const char *format, ...);
void scope_defer(const struct scope *s, scope_release release, void *resource);
/* Defines a scope_release for one of ONNX Runtime's types, named without its "Ort". */
#define DEFINE_RELEASE(name, Type)                                                                 \
    static void name(const OrtApi *api, void *resource)                                            \
    {                                                                                              \
        api->Release##Type(resource);                                                              \
    }

/* Parses JSON from either library, and frees it with `release`. */
const cJSON *scope_json(const struct scope *s, char *text, void (*release)(void *));
/* "" and 0 for a member that is missing. */
const char *json_string_at(const cJSON *object, const char *key);
int64_t json_integer(const cJSON *object, const char *key);
bool json_is_true(const cJSON *object, const char *key);

#endif
