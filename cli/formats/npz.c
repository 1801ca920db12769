#include "cli/formats/npz.h"

#include <string.h>
#include <zip.h>

enum {
    MOST_INFLATION = 1032, /* the highest ratio that deflate can reach */
    LARGEST_READ = 1 << 30 /* libzip 1.7 fails to inflate 4 GB in one call */
};

static bool damaged(struct error *err)
{
    return error_set(err, "the archive is truncated or damaged; save it again with numpy.savez");
}

static bool unpack(struct arena *arena, zip_t *zip, const zip_stat_t *member, struct bytes *npy)
{
    /* libzip checks the CRC only when a read meets the end, so there is room for one more byte. */
    uint8_t *contents = arena_alloc(arena, (size_t)member->size + 1);
    *npy = (struct bytes){contents, (size_t)member->size};
    zip_file_t *file = zip_fopen_index(zip, member->index, 0);
    if (!file)
        return false;
    size_t done = 0;
    while (done <= npy->size) {
        const size_t room = npy->size + 1 - done;
        const zip_int64_t got =
            zip_fread(file, contents + done, room < LARGEST_READ ? room : LARGEST_READ);
        if (got <= 0)
            break;
        done += (size_t)got;
    }
    return zip_fclose(file) == 0 && done == npy->size;
}

static bool read_members(struct arena *arena, zip_t *zip, size_t archive_size,
                         struct npz_list *arrays, struct error *err)
{
    for (zip_int64_t i = 0; i < zip_get_num_entries(zip, 0); i++) {
        zip_stat_t member;
        if (zip_stat_index(zip, (zip_uint64_t)i, 0, &member) != 0)
            return damaged(err);
        if (!has_extension(member.name, ".npy"))
            return error_set(err, "this is a PyTorch file, or another zip archive that is no .npz; "
                                  "save the arrays with numpy.savez");
        if (member.encryption_method != ZIP_EM_NONE ||
            (member.comp_method != ZIP_CM_STORE && member.comp_method != ZIP_CM_DEFLATE))
            return error_set(err, "the archive is encrypted, or compressed by another method than "
                                  "deflate; save it again with numpy.savez");
        char *name = arena_printf(arena, "%s", member.name);
        *strrchr(name, '.') = '\0';
        struct npz_array array = {.name = name};
        if (member.size / MOST_INFLATION > archive_size || !unpack(arena, zip, &member, &array.npy))
            return damaged(err);
        list_push(arena, arrays, array);
    }
    return arrays->count > 0 || damaged(err);
}

bool npz_unpack(struct arena *arena, struct bytes file, struct npz_list *arrays, struct error *err)
{
    *arrays = (struct npz_list){0};
    zip_source_t *source = zip_source_buffer_create(file.data, file.size, 0, NULL);
    zip_t *zip = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (!zip) {
        zip_source_free(source);
        return damaged(err);
    }
    const bool ok = read_members(arena, zip, file.size, arrays, err);
    zip_discard(zip);
    return ok;
}
