/* Carries a history to a file and back, as dnk_sequence_save and dnk_sequence_restore promise. */
#ifndef DNK_GENERATE_SAVING_H
#define DNK_GENERATE_SAVING_H

#include "generate/history.h"

/* Both fill all of `report` but `struct_size`. */
dnk_status dnk_history_save(const dnk_history *history, const char *path, dnk_bytes data, dnk_saved *report,
                            dnk_error *err);
dnk_status dnk_history_restore(dnk_history *history, const char *path, dnk_saved *report, dnk_error *err);

#endif
