/* The ports of a plain graph on a frame, for one run. */
#ifndef DNK_BACKEND_PLAIN_H
#define DNK_BACKEND_PLAIN_H

#include "backend/backend.h"
#include "backend/frame.h"

/* Takes the symbols from the inputs' shapes and elements, plans for just those, and places the ports. The frame comes
 * back bound. Free it after a failure too. */
dnk_status dnk_plain_begin(const dnk_graph *graph, dnk_execution *execution, dnk_frame *frame, dnk_error *err);

/* After the nodes have run: fills in the outputs. */
void dnk_plain_end(const dnk_frame *frame, dnk_execution *execution);

#endif
