/* A command's operands and flags, as data. One table drives parsing, checking, defaults, help and completion. */
#ifndef DNK_CLI_FLAGS_H
#define DNK_CLI_FLAGS_H

#include "cli/error.h"

enum { DNK_CLI_MAX_FLAGS = 64, DNK_CLI_MAX_REPEATS = 4096 };

typedef struct dnk_cli_seed {
    bool given;
    uint64_t value;
} dnk_cli_seed;

typedef struct dnk_cli_list {
    size_t count;
    const char *items[DNK_CLI_MAX_REPEATS];
} dnk_cli_list;

/* What a flag takes, and the type of the field that gets it. */
typedef enum dnk_cli_type {
    DNK_CLI_TEXT,   /* const char *, never empty */
    DNK_CLI_PROSE,  /* const char *, which may be empty */
    DNK_CLI_LIST,   /* dnk_cli_list: a text, and the flag may repeat */
    DNK_CLI_SWITCH, /* bool */
    DNK_CLI_COUNT,  /* uint32_t */
    DNK_CLI_BYTES,  /* uint64_t, from a size such as "1.5G" */
    DNK_CLI_REAL,   /* float */
    DNK_CLI_SEED    /* dnk_cli_seed */
} dnk_cli_type;

/* A table ends in a row of zeros. */
typedef struct dnk_cli_flag {
    const char *name;  /* "--weights"; for an operand, "MODEL". */
    const char *alias; /* "-o" */
    size_t offset;     /* Of the field, in the command's settings. */
    dnk_cli_type type;
    bool required;
    const char *value;    /* What help calls the value. With FILE, MODEL or DIR in it, a shell completes paths. */
    const char *choices;  /* "a|b|c", if nothing else is allowed. */
    const char *fallback; /* The default, as a user would type it. NULL leaves the field zero. */
    double min, max;      /* Bounds of a count or a real. A list has `max` items at most. */
    dnk_status (*check)(const char *value, dnk_error *err);
    const char *help;
    const struct dnk_cli_flag *group; /* In place of all but `offset`: a table that fills the struct there. */
} dnk_cli_flag;

/* A table with its groups expanded. Of rows with one name, the first counts. */
typedef struct dnk_cli_flags {
    size_t count;
    dnk_cli_flag rows[DNK_CLI_MAX_FLAGS];
} dnk_cli_flags;

void dnk_cli_flags_expand(const dnk_cli_flag *table, dnk_cli_flags *out);

static inline bool dnk_cli_flag_is_operand(const dnk_cli_flag *flag) {
    return flag->name[0] != '-';
}

/* NULL for a switch, and for an operand that is no choice. */
static inline const char *dnk_cli_flag_value_name(const dnk_cli_flag *flag) {
    return flag->choices ? flag->choices : flag->value;
}

bool dnk_cli_looks_like_flag(const char *word);

/* The row of a word such as "-o" or "--weights=q4", or NULL. */
const dnk_cli_flag *dnk_cli_flags_find(const dnk_cli_flags *flags, const char *word);

/* Fills the zeroed `settings` from `words`, which ends in NULL and must outlive them. At -h or --help it sets
 * *out_help and reads no further. */
dnk_status dnk_cli_flags_parse(const dnk_cli_flags *flags, char *const *words, void *settings, bool *out_help,
                               dnk_error *err);

#endif
