/* Shows on a terminal that a long step is still under way. ONNX Runtime has no way to tell that. */
#ifndef PROVIDER_SUPPORT_PROGRESS_H
#define PROVIDER_SUPPORT_PROGRESS_H

struct progress;

/* NULL if stderr is no terminal. Nothing is shown for the first two seconds. */
struct progress *progress_begin(const char *doing);
/* Erases the line. NULL does nothing. */
void progress_end(struct progress *progress);

#endif
