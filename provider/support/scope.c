#include "provider/support/scope.h"

#include <setjmp.h>
#include <stddef.h>
#include <stdio.h>

struct holding {
    struct holding *older;
    scope_release release; /* NULL for plain memory */
    void *resource;
    max_align_t memory[];
};

struct trap {
    jmp_buf jump;
    OrtStatus *status;
};

static void run_trapped(const struct scope *s, scope_work work, void *context)
{
    if (setjmp(s->trap->jump) == 0)
        work(s, context);
}

OrtStatus *scope_run(const struct ort *ort, scope_work work, void *context)
{
    struct pool pool = {0};
    struct trap trap;
    trap.status = NULL;
    run_trapped(&(struct scope){ort, ort->api, &pool, &trap}, work, context);
    pool_release(&pool, ort->api);
    return trap.status;
}

struct scope scope_into(const struct scope *s, struct pool *pool)
{
    return (struct scope){s->ort, s->api, pool, s->trap};
}

void pool_release(struct pool *pool, const OrtApi *api)
{
    /* The pool may itself lie in memory that it holds. */
    struct holding *holding = pool->newest;
    pool->newest = NULL;
    while (holding) {
        struct holding *older = holding->older;
        if (holding->release)
            holding->release(api, holding->resource);
        free(holding);
        holding = older;
    }
}

void scope_fail(const struct scope *s, OrtStatus *status)
{
    s->trap->status = status;
    longjmp(s->trap->jump, 1);
}

static struct holding *hold(const struct scope *s, size_t bytes, scope_release release,
                            void *resource)
{
    struct holding *holding = bytes < SIZE_MAX / 2 ? calloc(1, sizeof *holding + bytes) : NULL;
    if (!holding) {
        if (release)
            release(s->api, resource);
        scope_fail(s, ort_out_of_memory(s->ort));
    }
    *holding = (struct holding){s->pool->newest, release, resource};
    return s->pool->newest = holding;
}

void *scope_alloc(const struct scope *s, size_t count, size_t bytes)
{
    return hold(s, bytes > 0 && count > SIZE_MAX / bytes ? SIZE_MAX : count * bytes, NULL, NULL)
        ->memory;
}

void *scope_copy(const struct scope *s, const void *data, size_t bytes)
{
    void *copy = scope_alloc(s, 1, bytes);
    return bytes > 0 ? memcpy(copy, data, bytes) : copy;
}

char *scope_printf(const struct scope *s, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const size_t bytes = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = NEW(s, char, bytes + 1);
    va_start(arguments, format);
    (void)vsnprintf(text, bytes, format, arguments);
    va_end(arguments);
    return text;
}

void scope_defer(const struct scope *s, scope_release release, void *resource)
{
    hold(s, 0, release, resource);
}

static void delete_json(const OrtApi *api, void *json)
{
    (void)api;
    cJSON_Delete(json);
}

const cJSON *scope_json(const struct scope *s, char *text, void (*release)(void *))
{
    cJSON *json = cJSON_Parse(text);
    release(text);
    if (!json)
        scope_fail(s, ort_out_of_memory(s->ort));
    scope_defer(s, delete_json, json);
    return json;
}

const char *json_string_at(const cJSON *object, const char *key)
{
    const char *text = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return text ? text : "";
}

int64_t json_integer(const cJSON *object, const char *key)
{
    const cJSON *number = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNumber(number) ? (int64_t)number->valuedouble : 0;
}

bool json_is_true(const cJSON *object, const char *key)
{
    return cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(object, key));
}
