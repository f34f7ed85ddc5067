#include "cli/editor.h"

#include <histedit.h>
#include <locale.h>
#include <stdlib.h>

enum { HISTORY_LINES = 1000 };

struct dnk_cli_editor {
    EditLine *line;
    History *history;
    bool continues; /* Whether the line being read is not the first of its message. */
    bool abandoned;
};

static dnk_cli_editor *editor_of(EditLine *line) {
    dnk_cli_editor *editor = NULL;
    el_get(line, EL_CLIENTDATA, &editor);
    return editor;
}

static const char *prompt(EditLine *line) {
    return editor_of(line)->continues ? ". " : "> ";
}

static unsigned char abandon(EditLine *line, wint_t key) {
    (void)key;
    editor_of(line)->abandoned = true;
    return CC_EOF;
}

dnk_status dnk_cli_editor_create(dnk_cli_editor **out, dnk_error *err) {
    *out = NULL;
    /* libedit drops what the locale cannot decode, and models take UTF-8 whatever the user's locale is. */
    if (!setlocale(LC_CTYPE, "C.UTF-8")) setlocale(LC_CTYPE, "");
    dnk_cli_editor *editor = calloc(1, sizeof *editor);
    if (!editor) return dnk_cli_fail_memory(err);
    editor->line = el_init("dunnock", stdin, stderr, stderr); /* Standard output holds only the answers. */
    editor->history = history_init();
    if (!editor->line || !editor->history) {
        dnk_cli_editor_destroy(editor);
        return dnk_cli_fail_memory(err);
    }
    HistEvent event;
    history(editor->history, &event, H_SETSIZE, HISTORY_LINES);
    history(editor->history, &event, H_SETUNIQUE, 1);
    el_set(editor->line, EL_HIST, history, editor->history);
    el_set(editor->line, EL_CLIENTDATA, editor);
    el_set(editor->line, EL_PROMPT, prompt);
    el_set(editor->line, EL_EDITOR, "emacs");
    el_set(editor->line, EL_SIGNAL, 1); /* Restores the terminal before a signal takes effect. */
    /* While a line is edited, Ctrl-C is a key: libedit misses a signal that comes between two of its reads. */
    el_set(editor->line, EL_SETTY, "-d", "-intr", NULL);
    el_wset(editor->line, EL_ADDFN, L"abandon", L"Abandon the message", abandon); /* el_set would leak the names. */
    el_set(editor->line, EL_BIND, "^C", "abandon", NULL);
    el_source(editor->line, NULL);
    *out = editor;
    return DNK_OK;
}

void dnk_cli_editor_destroy(dnk_cli_editor *editor) {
    if (!editor) return;
    if (editor->line) el_end(editor->line);
    if (editor->history) history_end(editor->history);
    free(editor);
}

/* Adds a line to the message and to the history, and notes whether another follows. */
static dnk_status add_line(dnk_cli_editor *editor, const char *line, dnk_cli_text *message, dnk_error *err) {
    const size_t size = strlen(line);
    char *grown = realloc(message->data, message->size + size + 1);
    if (!grown) return dnk_cli_fail_memory(err);
    char *added = memcpy(grown + message->size, line, size + 1);
    *message = (dnk_cli_text){grown, message->size + size};
    if (size > 0) dnk_cli_text_drop_final_newline(message);

    HistEvent event;
    if (*added) history(editor->history, &event, H_ENTER, added);
    editor->continues = *added && message->data[message->size - 1] == '\\';
    if (editor->continues) message->data[message->size - 1] = '\n';
    return DNK_OK;
}

dnk_status dnk_cli_editor_read(dnk_cli_editor *editor, dnk_cli_text *out, dnk_error *err) {
    *out = (dnk_cli_text){0};
    editor->continues = false;
    editor->abandoned = false;
    dnk_status status = DNK_OK;
    do {
        int count = 0;
        const char *line = el_gets(editor->line, &count);
        if (!line) {
            const bool interrupted = editor->abandoned || (count < 0 && errno == EINTR);
            fputc('\n', stderr);
            free(out->data);
            *out = (dnk_cli_text){0};
            return interrupted ? add_line(editor, "", out, err) : DNK_OK;
        }
        status = add_line(editor, line, out, err);
    } while (status == DNK_OK && editor->continues);
    if (status != DNK_OK) {
        free(out->data);
        *out = (dnk_cli_text){0};
    }
    return status;
}
