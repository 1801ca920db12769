/* Recognises the files that people mistake for ONNX. */
#ifndef FRONTEND_FILES_FILE_KIND_H
#define FRONTEND_FILES_FILE_KIND_H

#include <stddef.h>
#include <stdint.h>

/* What the file is and what to do about it, to follow "it is"; NULL if it is no known kind. */
const char *describe_foreign_file(const uint8_t *bytes, size_t size);
/* The same, for what may arrive instead of any kind of file, such as an archive or a web page. */
const char *describe_stand_in(const uint8_t *bytes, size_t size);
/* The same, for only those kinds that raw weights could not be mistaken for. */
const char *describe_failed_download(const uint8_t *bytes, size_t size);

#endif
