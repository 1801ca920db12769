/* Recognises the files that people mistake for ONNX. */
#ifndef FRONTEND_FILES_FILE_KIND_H
#define FRONTEND_FILES_FILE_KIND_H

#include <stddef.h>
#include <stdint.h>

/* What the file is and what to do about it, to follow "it is"; NULL if it is no known kind. */
const char *describe_foreign_file(const uint8_t *bytes, size_t size);
/* The same, but only for what may arrive in the place of a file of any kind, such as an archive. */
const char *describe_stand_in(const uint8_t *bytes, size_t size);
/* Of those, the ones that no raw weights could be taken for. */
const char *describe_failed_download(const uint8_t *bytes, size_t size);

#endif
