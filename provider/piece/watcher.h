/* Makes RunOptions' `terminate` stop a piece in mid-run. ONNX Runtime looks at that flag only
 * between nodes, and a piece may be the whole model, with a loop that never ends. So a thread polls
 * the flags of a session's runs, and cancels their pieces. It sleeps while the session is idle. */
#ifndef PROVIDER_PIECE_WATCHER_H
#define PROVIDER_PIECE_WATCHER_H

#include "provider/support/ort.h"

struct watcher;

OrtStatus *watcher_create(const struct ort *ort, struct watcher **result);
void watcher_destroy(struct watcher *watcher);

/* Called on the thread that calls Run, before and after all its nodes. */
OrtStatus *watcher_begin(struct watcher *watcher, const OrtRunOptions *options);
void watcher_end(struct watcher *watcher, const OrtRunOptions *options);

/* clonx_run, under watch. */
clonx_error *watcher_run(struct watcher *watcher, clonx_session *session);

#endif
