/* cmocka, and assertions on a dnk_status. */
#ifndef DNK_TESTS_CHECK_H
#define DNK_TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dunnock/dunnock.h>

/* Pass &test_error to the call that these assertions wrap. */
extern dnk_error test_error;

_Noreturn void check_failed(const char *what, const char *detail, const char *file, int line);
void check_fails(dnk_status actual, dnk_status expected, const char *words, const char *file, int line);

/* Unlike cmocka's assertions, these two tell static analysis that a failure does not return. */
#define require(condition) ((condition) ? (void)0 : check_failed(#condition, "is false", __FILE__, __LINE__))
#define assert_ok(call) ((call) == DNK_OK ? (void)0 : check_failed(#call, test_error.message, __FILE__, __LINE__))

/* The call returns `status`, with a message that contains `words`. */
#define assert_fails(call, status, words) check_fails((call), (status), (words), __FILE__, __LINE__)

#define TEST(name) static void name(void **state_ __attribute__((unused)))

#endif
