/* What a reply needs of a sequence. */
#ifndef DNK_API_SEQUENCE_H
#define DNK_API_SEQUENCE_H

#include "generate/history.h"

struct dnk_sequence {
    const dnk_model *model; /* Retained. */
    atomic_size_t owners;   /* The caller and each reply. dnk_sequence_destroy lets one go. */
    dnk_history history;
};

#endif
