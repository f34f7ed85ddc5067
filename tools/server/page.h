/* The chat page, as HTML. */
#ifndef DNK_SERVER_PAGE_H
#define DNK_SERVER_PAGE_H

#include <stddef.h>

extern const char server_page[];
extern const size_t server_page_size;

#endif
