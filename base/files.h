/* Files and folders. Messages name the path, and errors are of the kind ERROR_IO. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include "base/error.h"
#include "base/os/files.h"

#include <stdint.h>

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* The contents of a file, as pieces that lie anywhere in memory. */
struct pieces LIST_OF(struct bytes);

bool bytes_start_with(struct bytes contents, const char *prefix);
size_t pieces_size(struct pieces pieces);
/* `to` has room for pieces_size() bytes. */
void pieces_copy(struct arena *arena, struct pieces pieces, void *to);
struct bytes pieces_join(struct arena *arena, struct pieces pieces);

bool path_exists(const char *path);
bool is_folder(const char *path);
bool is_regular_file(const char *path);
bool is_same_file(const char *a, const char *b);
/* In either case; `extension` starts with the dot. */
bool has_extension(const char *path, const char *extension);
const char *path_join(struct arena *arena, const char *folder, const char *name);
/* The folder that a file lies in, with a final separator. */
const char *folder_of(struct arena *arena, const char *path);

struct file_names LIST_OF(const char *);

/* Sorted, and without "." and "..". Empty if the folder cannot be read. */
struct file_names folder_list(struct arena *arena, const char *path);

/* Reads at most `limit` bytes. */
bool file_read(struct arena *arena, const char *path, size_t limit, struct bytes *contents,
               struct error *err);
/* Part of a file, for as long as the arena lives; or NULL, with errno set. */
const void *file_map_part(struct arena *arena, const char *path, enum os_use use, size_t size,
                          uint64_t offset);
/* Maps a regular file for as long as the arena lives. False if it cannot, as if it is empty. */
bool file_map(struct arena *arena, const char *path, struct bytes *contents,
              struct os_status *status);
/* The same for a file of the user's that is kept for long; see os_hold(). */
bool file_hold(struct arena *arena, const char *path, struct bytes *contents,
               struct os_status *status);
/* An old file is replaced only once the new one is whole and on the disk. A device or a pipe is
 * written to directly. */
bool file_write_pieces(struct arena *arena, const char *path, struct pieces pieces,
                       struct error *err);
bool file_write(struct arena *arena, const char *path, const void *data, size_t size,
                struct error *err);
/* For a cache: only the user may read the file and any folders that this makes, a failure is not
 * told, and a power cut may leave it damaged. Until it is whole, `suffix` and a few more characters
 * follow its name. */
void file_write_private(struct arena *arena, const char *path, const char *suffix,
                        struct bytes contents);
/* With its parents; it may exist already. */
bool folder_make(struct arena *arena, const char *path, struct error *err);

#endif
