/* What a constrained reply may say, and the tokens that it says it in. All of it is borrowed. */
#ifndef DNK_CONSTRAIN_OUTLINE_H
#define DNK_CONSTRAIN_OUTLINE_H

#include "tokenizer/vocabulary.h"

typedef struct dnk_lexicon {
    const dnk_vocabulary *vocabulary;
    const int32_t *end_ids; /* The tokens that end a turn. */
    size_t end_count;
} dnk_lexicon;

/* Fixed text, a JSON value and more fixed text. A special token may spell its part of the fixed text. */
typedef struct dnk_form {
    const char *before;
    const json_t *schema;
    const char *after;
    const char *name; /* Of what the schema belongs to, for errors: "the tool 'add'". */
} dnk_form;

/* An optional aside of free text, such as a model's reasoning, then one of the forms, then the end of the turn. */
typedef struct dnk_outline {
    const dnk_form *forms;
    size_t form_count;
    const char *aside_open; /* NULL: there is no aside. */
    const char *aside_close;
    bool in_aside; /* The prompt has opened it. */
} dnk_outline;

#endif
