#include "support/check.h"

#include <stdlib.h>
#include <string.h>

dnk_error test_error;

void check_failed(const char *what, const char *detail, const char *file, int line) {
    print_error("%s: %s\n", what, detail);
    _fail(file, line);
    abort();
}

void check_fails(dnk_status actual, dnk_status expected, const char *words, const char *file, int line) {
    if (actual != expected || !strstr(test_error.message, words)) {
        print_error("expected status %d and \"%s\"; got status %d\n", expected, words, actual);
        check_failed("the message", test_error.message, file, line);
    }
    test_error.message[0] = '\0';
}
