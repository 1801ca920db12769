#include "provider/support/files.h"

#include "base/os/draft.h"
#include "base/os/memory.h"
#include "base/os/paths.h"

#include <errno.h>

const char *absolute_path(const struct scope *s, const char *path)
{
    char absolute[OS_PATH_BYTES];
    return scope_printf(s, "%s", os_absolute_path(path, absolute) ? absolute : path);
}

const char *path_from_ort(const struct scope *s, const ORTCHAR_T *path)
{
    char text[OS_PATH_BYTES];
    if (!os_path_from_native(path, text))
        scope_fail(s, ort_error(s->ort, ORT_INVALID_ARGUMENT, "a path is too long"));
    return scope_printf(s, "%s", text);
}

const ORTCHAR_T *path_for_ort(const struct scope *s, const char *path)
{
    ORTCHAR_T *native = NEW(s, ORTCHAR_T, strlen(path) + 1);
    os_path_to_native(path, native);
    return native;
}

const char *model_path_of(const struct scope *s, const OrtGraph *g)
{
    const ORTCHAR_T *path = NULL;
    must(s, s->api->Graph_GetModelPath(g, &path));
    return path && *path ? path_from_ort(s, path) : NULL;
}

const char *path_beside(const struct scope *s, const char *path, const char *location)
{
    if (!os_stays_in_folder(location))
        return NULL;
    return scope_printf(s, "%.*s%s", (int)(os_base_name(path) - path), path, location);
}

bool write_at(os_file file, const void *data, size_t bytes, size_t offset)
{
    for (size_t done = 0; done < bytes;) {
        const int64_t written =
            os_write_at(file, (const char *)data + done, bytes - done, offset + done);
        if (written < 0 && errno != EINTR)
            return false;
        done += written < 0 ? 0 : (size_t)written;
    }
    return true;
}

struct mapping {
    const void *start;
    size_t bytes;
};

static void unmap(const OrtApi *api, void *resource)
{
    (void)api;
    const struct mapping *mapping = resource;
    os_unmap(mapping->start, mapping->bytes);
}

const void *keep_mapped(const struct scope *s, const void *start, size_t bytes)
{
    if (start)
        scope_defer(s, unmap,
                    scope_copy(s, &(struct mapping){start, bytes}, sizeof(struct mapping)));
    return start;
}

bool is_unchanged(const struct os_status *then, const struct os_status *now)
{
    return now->size == then->size && now->written_at == then->written_at;
}

void write_file(const struct scope *s, const char *path, const void *data, size_t bytes)
{
    struct os_draft draft;
    const bool ok = os_draft_open(&draft, path) && write_at(draft.file, data, bytes, 0) &&
                    os_draft_keep(&draft);
    os_draft_close(&draft);
    if (!ok)
        scope_fail(s, ort_error(s->ort, ORT_FAIL, "cannot write %s: %s", path, strerror(errno)));
}
